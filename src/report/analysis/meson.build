analysis_sources = files(
  'build.c', 'changes.c', 'failures.c', 'figures.c', 'findings.c', 'groups.c', 'host_sites.c',
  'late_growth.c', 'lookalikes.c', 'pairing.c', 'pools.c',
  'rss_peak.c', 'rss_slices.c', 'shapes.c', 'site_list.c', 'sites.c',
  'run.c', 'run_cards.c', 'run_gaps.c', 'run_history.c', 'run_join.c', 'run_lists.c', 'run_member.c', 'run_phases.c',
  'phases/phase_findings.c', 'phases/phase_rss.c', 'phases/phases.c', 'phases/tally.c',
  'phases/view.c')
subdir('advice')
subdir('growth')
