analysis_sources += files(
  'advice.c', 'advisor.c', 'compiler_loaded.c', 'heap_retained.c', 'load_spike.c', 'pool.c',
  'untouched.c')
