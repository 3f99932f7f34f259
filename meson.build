project(
  'armrt',
  'c', 'cython',
  version: run_command('sed', '-n', 's/^__version__ = "\(.*\)"/\\1/p', 'armrt/__init__.py', check: true).stdout().strip(),
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11', 'warning_level=2', 'python.allow_limited_api=false'],
)

python = import('python').find_installation(pure: false)

fs = import('fs')

# The Cython modules that lie outside _kernels, beside the Python that they serve.
native_helpers = ['_support/interning', '_support/records', 'formats/tflite/flatbuffer', 'ir/constant', 'ir/walks']
helper_sources = []
foreach module : native_helpers
  helper_sources += module + '.pyx'
endforeach

install_subdir(
  'armrt',
  install_dir: python.get_install_dir(),
  exclude_directories: ['_kernels'],
  exclude_files: helper_sources,
)
subdir('armrt/_kernels')
