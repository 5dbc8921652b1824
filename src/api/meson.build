api_sources = files('interface.c')

# A wheel's data lands in the root of its venv, where include/ is easy to name to a compiler.
install_data('tvmem.h',
  install_dir: get_option('wheel') ? get_option('datadir') / 'include' : get_option('includedir'))

module = files('tvmem/__init__.py', 'tvmem/py.typed')
if get_option('wheel')
  import('python').find_installation().install_sources(module, subdir: 'tvmem', pure: false)
else
  install_data(module, install_dir: get_option('datadir') / 'tvmem/python/tvmem')
endif
