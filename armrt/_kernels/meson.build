subdir('micro')
configure_file(output: 'micro_files.h', configuration: {'MICRO_FILES(X)': ' '.join(micro_files)})

c = meson.get_compiler('c')
libm = c.find_library('m', required: false)
# 32-bit Pi OS compiles for Armv6, where 64-bit atomics are library calls.
libatomic = c.get_define('__ARM_ARCH') == '6' ? [c.find_library('atomic')] : []

directives = ['boundscheck=False', 'wraparound=False', 'cdivision=True', 'auto_pickle=False', 'binding=False']
cython_args = ['-3', '-X' + ','.join(directives)]
# Every task has the same parameters, whether or not it needs them.
c_args = ['-Wno-unused-parameter', '-ffp-contract=off', '-fno-trapping-math', '-DCYTHON_CLINE_IN_TRACEBACK=0']
# Cython's conversion of a dict returns the struct unset when it raises.
c_args += c.get_supported_arguments('-Wno-maybe-uninitialized')
# It also writes conversions to Python that nothing calls.
c_args += ['-Wno-unused-function']

# The buffer protocol joined the limited API in 3.11, and so one wheel serves every Python from then on.
# Only cross/build.py allows it: a native build is for its own Python.
limited_api = python.language_version().version_compare('>=3.11') ? {'limited_api': '3.11'} : {}

modules = {
  'boxes': {},
  'engine': {'sources': ['pool.c'], 'link_with': micro_libraries, 'dependencies': [dependency('threads')] + libatomic},
  'frame': {},
  'planner': {},
  'protobuf': {},
  'requantizing': {},
}
foreach name, needs : modules
  python.extension_module(
    name,
    [name + '.pyx'] + needs.get('sources', []),
    link_with: needs.get('link_with', []),
    dependencies: [libm] + needs.get('dependencies', []),
    cython_args: cython_args,
    c_args: c_args,
    install: true,
    subdir: 'armrt/_kernels',
    kwargs: limited_api,
  )
  python.install_sources(name + '.pyi', subdir: 'armrt/_kernels')
endforeach
python.install_sources('__init__.py', subdir: 'armrt/_kernels')

foreach module : native_helpers
  python.extension_module(
    fs.name(module),
    '..' / module + '.pyx',
    cython_args: cython_args,
    c_args: c_args,
    install: true,
    subdir: 'armrt' / fs.parent(module),
    kwargs: limited_api,
  )
endforeach
