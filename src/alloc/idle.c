// Two bounds apply. Held bytes may pass the peak in use only by a slack, which keeps the process's
// peak low. Idle bytes may not pass a cap, so that a quiet process gives memory back.
//
// Purged pages that are needed again cost page faults, so each bound widens when that happens.
#include "alloc/idle.h"

#include "core/os.h"

#include <stdatomic.h>

#define FIRST_CAP (128 * MIB)
#define LEAST_SLACK (2 * MIB)
#define REGROWTH_WINDOW_NS (10 * NS_PER_SECOND)

// The slack is peak * eighths / 8. It grows by an eighth after this many purges at one peak.
enum { FIRST_EIGHTHS = 1, MOST_EIGHTHS = 8, PURGES_PER_EIGHTH = 4 };

static _Atomic int64_t used;
static _Atomic uint64_t peak_used, cap = FIRST_CAP;
static _Atomic uint64_t pinned; // idle bytes that the last purge could not release
static _Atomic uint64_t capped_bytes, capped_time; // what the cap last purged, and when
static atomic_uint repeats;
static atomic_bool fixed;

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

bool idle_exceeded(int64_t change, uint64_t held) {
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

void idle_note_growth(uint64_t bytes) {
    uint64_t regrown = min_u64(bytes, capped_bytes);
    if (fixed || !regrown)
        return;
    capped_bytes = excess(capped_bytes, regrown);
    if (os_now() - capped_time < REGROWTH_WINDOW_NS)
        cap += regrown;
}

void idle_note_purge(uint64_t held) {
    int64_t total = used;
    pinned = excess(held, total > 0 ? (uint64_t)total : 0);
}
