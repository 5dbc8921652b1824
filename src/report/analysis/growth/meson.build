analysis_sources += files(
  'alibis.c', 'cohort_list.c', 'facts.c', 'floor.c', 'leaks.c', 'outside.c', 'rises.c', 'rss_rise.c',
  'trail.c')
