project('tvmem', 'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

processor = host_machine.cpu_family()
if host_machine.system() != 'linux' or processor not in ['x86_64', 'aarch64']
  error('tvmem runs on Linux only, on x86-64 and AArch64')
endif

cc = meson.get_compiler('c')
if processor == 'aarch64' and cc.get_id() != 'gcc' and not get_option('fuzz')
  error('on AArch64 tvmem needs gcc: clang\'s __builtin_dwarf_cfa gives no stack pointer there')
endif
add_project_arguments('-D_GNU_SOURCE', '-fsigned-char', '-Wno-unused-parameter', '-Wshadow', '-Wconversion',
  '-Wno-sign-conversion', '-Wformat=2', '-Wno-format-nonliteral',
  cc.get_supported_arguments('-Wno-format-truncation'), language: 'c')
if get_option('assertions')
  add_project_arguments('-DTVMEM_ASSERTIONS', language: 'c')
endif
includes = include_directories('src', 'shim')

# A wheel has no place for a bare library, so it goes in as data, which lands in the venv's root.
library_directory = get_option('wheel') ? 'lib' : get_option('libdir')

subdir('src')
subdir('shim')

# The preloaded library.

foreach header : ['jemalloc/jemalloc.h', 'libunwind.h']
  cc.has_header(header, required: true)
endforeach
jemalloc_archive = run_command(cc.cmd_array(), '-print-file-name=libjemalloc_pic.a', check: true).stdout().strip()
if not import('fs').is_absolute(jemalloc_archive)
  error('libjemalloc_pic.a was not found; on Debian it is in libjemalloc-dev')
endif
jemalloc = custom_target('private-jemalloc',
  input: jemalloc_archive, output: 'private-jemalloc.o',
  command: [find_program('scripts/isolate-jemalloc'), '@INPUT@', '@OUTPUT@', find_program('objcopy'),
            cc.cmd_array()])

libunwind_name = 'libunwind-@0@.so'.format(processor)
libunwind_library = run_command(cc.cmd_array(), '-print-file-name=' + libunwind_name, check: true).stdout().strip()
if not import('fs').is_absolute(libunwind_library)
  error(libunwind_name + ' was not found; on Debian it is in libunwind-dev')
endif
# Its data becomes writable once it is needed. ThreadSanitizer must see that from the start.
libunwind_flags = get_option('b_sanitize') == 'thread' ? 'awx' : 'ax'
libunwind = custom_target('private-libunwind',
  input: libunwind_library, output: 'private-libunwind.s',
  command: [find_program('scripts/embed-libunwind'), '@INPUT@', '@OUTPUT@', libunwind_flags])

# What src/os/unwinding.h needs: unwind tables with no personality, and whole functions.
unwinding_args = ['-fno-exceptions', '-fasynchronous-unwind-tables',
  cc.get_supported_arguments('-fno-reorder-blocks-and-partition', '-fno-partial-inlining')]

# The hot paths span several files, hence LTO. Vectorizing pairs of counters would stall their
# loads behind the stores just before.
lto = cc.get_id() == 'gcc' ? ['-flto', '-flto-partition=one'] : []
library_args = [unwinding_args, '-fno-plt', '-fno-tree-slp-vectorize', lto]
recorder = static_library('recorder', hook_sources, recorder_sources, common_sources,
  include_directories: includes, c_args: library_args, gnu_symbol_visibility: 'hidden', pic: true,
  build_by_default: false)

foreach name, sources : host_sources
  shared_library(name, sources, jemalloc, libunwind,
    objects: recorder.extract_all_objects(recursive: false),
    include_directories: includes,
    c_args: [library_args, '-fno-builtin', '-U_FILE_OFFSET_BITS'],
    link_args: [unwinding_args, lto, '-static-libgcc', '-Wl,-z,now', '-Wl,-z,nodelete',
                '-Wl,--version-script=' + meson.current_source_dir() / 'shim/exports.map'],
    link_depends: 'shim/exports.map',
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: get_option('wheel') ? get_option('datadir') / 'lib' : library_directory)
endforeach

# The tool.

subdir('src/report')
subdir('src/cli')

configure_file(output: 'config.h', configuration: {
  'PAGE_DIRECTORY': '"@0@"'.format(page_directory),
  'PAGE_HASHES': '"@0@"'.format(page_hashes),
  'TVMEM_LIBDIR': '"@0@"'.format(library_directory),
  'TVMEM_VERSION': '"@0@"'.format(meson.project_version())})

report = declare_dependency(
  sources: [report_sources, reader_sources, common_sources],
  include_directories: [includes, include_directories('.')],
  dependencies: [dependency('libdw'), dependency('jansson', version: '>=2.14'), dependency('zlib'),
                 cc.find_library('m')],
  link_args: '-l:libstdc++.so.6') # for its demangler

executable('tvmem', cli_sources, dependencies: report, install: true)

install_data('docs/tvmem.1',
  install_dir: get_option('wheel') ? get_option('datadir') / 'share/man/man1' : get_option('mandir') / 'man1')

subdir('tests')
