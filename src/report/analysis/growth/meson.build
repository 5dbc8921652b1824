analysis_sources += files(
  'alibis.c', 'cohort_list.c', 'facts.c', 'floor.c', 'growers.c', 'leaks.c', 'lines.c', 'outside.c',
  'rises.c', 'rss_rise.c', 'series.c', 'tail.c', 'trail.c', 'verdict.c')
