analysis_sources = files(
  'build.c', 'changes.c', 'failures.c', 'figures.c', 'findings.c', 'groups.c', 'host_sites.c',
  'late_growth.c', 'lookalikes.c', 'pairing.c', 'pools.c',
  'rss_peak.c', 'rss_slices.c', 'shapes.c', 'site_list.c', 'sites.c',
  'run.c', 'run_gaps.c', 'run_history.c', 'run_join.c', 'run_lists.c', 'run_member.c', 'run_phases.c',
  'phases/phase_findings.c', 'phases/phase_rss.c', 'phases/phases.c', 'phases/tally.c',
  'phases/view.c',
  'growth/alibis.c', 'growth/cohort_list.c', 'growth/facts.c', 'growth/floor.c', 'growth/leaks.c',
  'growth/outside.c', 'growth/rises.c', 'growth/rss_rise.c', 'growth/trail.c',
  'advice/advice.c', 'advice/advisor.c', 'advice/compiler_loaded.c', 'advice/heap_retained.c',
  'advice/load_spike.c', 'advice/pool.c', 'advice/untouched.c')
