analysis_sources = files(
  'build.c', 'changes.c', 'figures.c', 'findings.c', 'groups.c', 'host_sites.c', 'late_growth.c',
  'lookalikes.c', 'pairing.c', 'rss_peak.c', 'rss_slices.c', 'shapes.c', 'site_list.c', 'sites.c',
  'advice/advice.c', 'advice/advisor.c', 'advice/compiler_loaded.c', 'advice/heap_retained.c',
  'advice/load_spike.c', 'advice/pool.c', 'advice/untouched.c')
