subdir('api')
subdir('capture')
subdir('ledger')

# In the preloaded library alone.
recorder_sources = api_sources + capture_sources + writer_sources + files(
  'runtime/blocks.c', 'runtime/callers.c', 'runtime/calls.c', 'runtime/cards.c', 'runtime/charge.c',
  'runtime/exit_report.c', 'runtime/failures.c', 'runtime/gpu_pool.c',
  'runtime/kernel.c', 'runtime/labels.c', 'runtime/launch.c',
  'runtime/limit.c', 'runtime/messages.c', 'runtime/phases.c', 'runtime/place.c',
  'runtime/recording.c', 'runtime/release.c', 'runtime/request.c', 'runtime/router.c',
  'runtime/saving.c', 'runtime/scopes.c', 'runtime/scratch.c', 'runtime/settings.c',
  'runtime/stall.c', 'runtime/stamps.c', 'runtime/successors.c', 'runtime/supply.c',
  'runtime/tags.c', 'runtime/thread.c', 'runtime/thread_exit.c',
  'runtime/upkeep.c', 'runtime/uses.c',
  'runtime/rss/census.c', 'runtime/rss/compiler.c', 'runtime/rss/host.c', 'runtime/rss/host_place.c',
  'runtime/rss/libraries.c', 'runtime/rss/lookout.c', 'runtime/rss/mappings.c',
  'runtime/rss/missed.c', 'runtime/rss/snapshot.c', 'runtime/rss/survey.c',
  'runtime/rss/tvm_blocks.c', 'runtime/rss/tvm_pages.c', 'runtime/rss/watched.c',
  'stats/ages.c', 'stats/events.c', 'stats/host_sites.c', 'stats/snapshots.c', 'stats/stats.c',
  'stats/reusable_sites.c', 'stats/tag_table.c',
  'stats/internal/account.c', 'stats/internal/failure_table.c', 'stats/internal/levels.c',
  'stats/internal/marks.c',
  'stats/internal/phase_sums.c', 'stats/internal/phase_table.c', 'stats/internal/progress.c',
  'stats/internal/shape_table.c', 'stats/internal/site_table.c', 'stats/internal/thread_table.c',
  'stats/internal/card_table.c', 'stats/internal/timeline.c', 'stats/internal/totals.c',
  'alloc/allocator.c', 'alloc/arena.c', 'alloc/bump.c', 'alloc/fit.c',
  'alloc/heap.c', 'alloc/isolation.c', 'alloc/jemalloc.c', 'alloc/naive.c', 'alloc/pages.c',
  'alloc/pool.c', 'alloc/purge.c', 'alloc/repeats.c', 'alloc/room.c', 'alloc/split.c',
  'os' / processor / 'call_on_stack.S', 'os/checker.c', 'os/glibc_heap.c',
  'os/image.c', 'os/loaded.c',
  'os/lock.c', 'os/output.c', 'os/ranges.c', 'os/rank.c', 'os/residency.c', 'os/spare_stack.c',
  'base/log.c')

# Each build of the library has one of these.
host_sources = {
  'tvmem': files('host/absent.c'),
  'tvmem-host': files('host/block.c', 'host/malloc.c', 'host/mmap.c', 'host/new.c', 'host/next.c')}

# In both.
common_sources = files(
  'base/command.c', 'base/debug.c', 'base/escape.c', 'base/options.c', 'base/size.c', 'os/os.c',
  'os/proc.c', 'os/smaps.c', 'ledger/cohorts.c', 'ledger/file.c', 'ledger/lineage.c', 'ledger/notes.c',
  'ledger/visit.c')
