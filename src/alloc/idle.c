// Two bounds apply. Held bytes may pass the peak in use only by a slack, which keeps the process's
// peak low. Idle bytes may not pass a cap. A timer gives back the rest once it is not needed.
//
// Purged pages that are needed again cost page faults, so each bound widens when that happens.
#include "alloc/idle.h"

#include "os/os.h"

#include <stdatomic.h>

#define FIRST_CAP (128 * MIB)
#define LEAST_SLACK (2 * MIB)
#define LEAST_SWEPT (3 * MIB)
#define REGROWTH_WINDOW_NS (10 * NS_PER_SECOND)

// The slack is peak * eighths / 8. It grows by an eighth after this many purges at one peak.
enum { FIRST_EIGHTHS = 1, MOST_EIGHTHS = 8, PURGES_PER_EIGHTH = 4 };

static _Atomic int64_t used;
static _Atomic uint64_t peak_used, cap = FIRST_CAP;
static _Atomic uint64_t pinned; // idle bytes that the last purge could not release
static _Atomic uint64_t capped_bytes, capped_time; // what the cap last purged, and when
static atomic_uint repeats;
static atomic_bool fixed;
static atomic_bool freed;                          // anything, since the last purge began
static _Atomic uint64_t last_idle, lowest_idle;    // the latter since idle_has_risen was last true
static _Atomic uint64_t window_least, window_most; // idle bytes

void idle_configure(uint64_t chosen) {
    fixed = chosen != UINT64_MAX;
    cap = fixed ? chosen : FIRST_CAP;
    peak_used = 0;
    pinned = 0;
    capped_bytes = 0;
    repeats = 0;
}

static uint64_t slack(void) {
    uint64_t eighths = min_u64(FIRST_EIGHTHS + repeats / PURGES_PER_EIGHTH, MOST_EIGHTHS);
    return max_u64(peak_used, LEAST_SLACK * 8) / 8 * eighths;
}

static uint64_t spare_of(uint64_t held) {
    int64_t total = used;
    return excess(held, total > 0 ? (uint64_t)total : 0);
}

static void follow(uint64_t idle, uint64_t excused) {
    atomic_store_explicit(&last_idle, idle, memory_order_relaxed);
    if (idle < lowest_idle)
        lowest_idle = idle;
    idle = excess(idle, excused);
    if (idle < window_least)
        window_least = idle;
    if (idle > window_most)
        window_most = idle;
}

bool idle_exceeded(int64_t change, uint64_t held, uint64_t excused) {
    int64_t total = atomic_fetch_add(&used, change) + change;
    uint64_t in_use = total > 0 ? (uint64_t)total : 0;
    if (in_use > peak_used) {
        if (in_use > peak_used + peak_used / 8)
            repeats = 0;
        peak_used = in_use;
    }
    uint64_t spare = excess(held, in_use);
    if (spare < pinned)
        pinned = spare;
    uint64_t idle = excess(spare, pinned);
    follow(idle, excused);
    if (change < 0)
        idle_note_free();
    if (idle > cap) {
        capped_bytes = idle;
        capped_time = os_now();
        return true;
    }
    if (fixed || change < 0 || in_use + idle <= peak_used + slack())
        return false;
    repeats++;
    return true;
}

void idle_note_free(void) {
    if (!freed)
        freed = true;
}

void idle_note_growth(uint64_t bytes) {
    uint64_t regrown = min_u64(bytes, capped_bytes);
    if (fixed || !regrown)
        return;
    capped_bytes = excess(capped_bytes, regrown);
    if (os_now() - capped_time < REGROWTH_WINDOW_NS)
        cap += regrown;
}

void idle_begin_purge(void) {
    freed = false;
}

void idle_end_purge(uint64_t held) {
    pinned = spare_of(held);
    follow(0, 0);
}

bool idle_has_risen(void) {
    uint64_t idle = last_idle;
    if (idle < lowest_idle + MIB)
        return false;
    lowest_idle = idle;
    return true;
}

// Pinned bytes count too: freeing a few small blocks can set many pages free.
bool idle_worth_sweeping(uint64_t held) {
    return !fixed && freed && spare_of(held) > LEAST_SWEPT;
}

void idle_begin_window(uint64_t held) {
    window_least = window_most = excess(spare_of(held), pinned);
}

bool idle_was_unneeded(void) {
    uint64_t most = window_most;
    return most <= LEAST_SWEPT || window_least >= most / 2;
}
