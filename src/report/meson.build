subdir('formats')
subdir('analysis')
subdir('model')

report_sources = formats_sources + analysis_sources + model_sources + files(
  'gather.c', 'load.c', 'symbols/binaries.c', 'symbols/plumbing.c', 'symbols/stacks.c', 'symbols/symbols.c')
