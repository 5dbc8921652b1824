analysis_sources = files(
  'build.c', 'changes.c', 'figures.c', 'findings.c', 'groups.c', 'sites.c')
