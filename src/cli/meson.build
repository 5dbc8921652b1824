# The unit tests build these too.
statistics_sources = files('ab/statistics.c', 'ab/student.c', 'watch/history.c')

cli_sources = statistics_sources + files(
  'main.c', 'ab.c', 'check.c', 'diff.c', 'mark.c', 'report.c', 'run.c', 'top.c',
  'aftermath.c', 'child.c', 'cli.c', 'endings.c', 'outside.c',
  'phase_option.c', 'preload.c', 'reaper.c', 'relay.c',
  'run_notes.c', 'run_output.c', 'screen.c', 'streams.c', 'subject.c', 'watch.c', 'witness.c', 'writers.c',
  'check/baseline.c', 'check/culprits.c', 'check/gate.c', 'check/limits.c',
  'watch/census.c', 'watch/pages.c', 'watch/published.c',
  'watch/shared_memory.c', 'watch/sharing.c', 'watch/tmpfs.c',
  'watch/tree.c',
  'ab/holdings.c', 'ab/result.c', 'ab/result_json.c', 'ab/table.c', 'ab/trial.c', 'ab/variant.c',
  'ab/verdict.c', 'ab/warnings.c')
