analysis_sources = files(
  'build.c', 'changes.c', 'figures.c', 'findings.c', 'groups.c', 'shapes.c', 'sites.c')
