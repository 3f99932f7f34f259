project(
  'armrt',
  'c', 'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11', 'warning_level=2', 'python.allow_limited_api=false'],
)

python = import('python').find_installation(pure: false)

install_subdir(
  'armrt',
  install_dir: python.get_install_dir(),
  exclude_directories: ['_kernels', '__pycache__'],
)
subdir('armrt/_kernels')
