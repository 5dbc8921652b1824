// The library's side of tvmem.h. Each call preserves errno, as it does when the library is absent.
#include "api/tvmem.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "ledger/write/writer.h"
#include "preload/kernels/phases.h"
#include "preload/kernels/tags.h"
#include "preload/state/settings.h"
#include "preload/stats/stats.h"

#include <errno.h>

static void begin_phase(const char *name) {
    int saved = errno;
    phases_begin(name ? name : "");
    errno = saved;
}

static void push_tag(const char *name) {
    int saved = errno;
    tags_push(name ? name : "");
    errno = saved;
}

static struct ledger_level cpu_level(void) {
    if (!settings_active() || lock_reentered())
        return (struct ledger_level){0};
    lock_take();
    thread_flush(thread_current);
    struct ledger_level level = stats_cpu_level();
    lock_drop();
    return ledger_loss() ? (struct ledger_level){0} : level;
}

// The caller may have been compiled with an older or a newer tvmem.h, so `size` can differ.
static void get_usage(struct tvmem_usage *out, size_t size) {
    int saved = errno;
    struct ledger_level cpu = cpu_level();
    struct os_memory memory = os_memory(0);
    struct tvmem_usage usage = {.live_bytes = cpu.counted,
                                .peak_bytes = cpu.peak,
                                .held_bytes = max_u64(cpu.held, cpu.counted),
                                .rss_bytes = memory.rss,
                                .peak_rss_bytes = memory.peak_rss};
    memcpy(out, &usage, min_u64(size, sizeof usage));
    errno = saved;
}

__attribute__((visibility("default")))
const struct tvmem_interface TVMemInterface = {.size = sizeof(struct tvmem_interface),
                                               .phase = begin_phase,
                                               .tag_push = push_tag,
                                               .tag_pop = tags_pop,
                                               .usage = get_usage};
