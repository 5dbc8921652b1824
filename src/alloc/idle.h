// Decides when the arenas hold too many *idle* bytes: pages that no live block needs. jemalloc's
// own decay will not do, since it has no timer and one arena cannot reuse another's pages.
//
// There are three reasons to purge:
//
// 1. The slack. An allocation has taken the bytes held past the peak in use by more than an eighth.
//    This keeps the process's peak low.
// 2. The cap. More than 128 MiB are idle.
// 3. The timer. Most of the idle bytes stayed idle through a whole window, so the program is not
//    about to use them.
//
// A purged page that is needed again costs a fault. So the slack widens when it purges over and
// over at one peak, and the cap rises by as much as comes back soon after it has purged.
//
// The policy makes no system call and reads no clock. Any thread may call it; a race between two
// can only move a purge.
#pragma once

#include "base/base.h"

#include <stdatomic.h>

#define IDLE_FIRST_CAP (128 * MIB)

// Memory is given back within two windows of when it was last needed.
#define IDLE_WINDOW_NS (700 * NS_PER_MS)

struct idle_policy {
    _Atomic int64_t used; // reports from different threads can make it negative for a moment
    _Atomic uint64_t peak_used;

    // Free bytes that the last purge could not release, since they share pages with live blocks.
    // They do not count as idle, or they would cause one useless purge after another.
    _Atomic uint64_t pinned;

    atomic_uint slack_purges; // since the peak last rose by much

    _Atomic uint64_t cap;
    atomic_bool cap_is_fixed;                   // by the user, and then it is the only reason
    _Atomic uint64_t capped_bytes, capped_time; // what the cap last purged, and when

    atomic_bool freed;                          // anything, since the last purge began
    _Atomic uint64_t window_least, window_most; // idle bytes since the window began

    _Atomic uint64_t last_idle, lowest_idle; // for idle_has_risen
};

#define IDLE_POLICY_INIT \
    { .cap = IDLE_FIRST_CAP }

// The one that governs this process's arenas.
extern struct idle_policy idle_of_process;

// Forgets what it has learnt. A `cap` of UINT64_MAX follows the program; any other is fixed.
void idle_configure(struct idle_policy *policy, uint64_t cap);

struct idle_change {
    int64_t used;     // by how much the bytes in use have changed
    uint64_t held;    // by all arenas now
    uint64_t excused; // idle bytes that the timer overlooks: see arena_excused
    uint64_t now;
};

// Does the slack or the cap call for a purge?
bool idle_exceeded(struct idle_policy *policy, struct idle_change change);

void idle_note_free(struct idle_policy *policy);

// The arenas have taken this many new bytes from the kernel.
void idle_note_growth(struct idle_policy *policy, uint64_t bytes, uint64_t now);

// What another thread frees between these two may miss the purge, and is then worth another.
void idle_begin_purge(struct idle_policy *policy);
void idle_end_purge(struct idle_policy *policy, uint64_t held);

// Have idle bytes risen by a MiB or so since this last returned true?
bool idle_has_risen(struct idle_policy *policy);

// The rest is for the timer. Here `held` leaves out the excused bytes.

// Might a purge give back enough to be worth a timer?
bool idle_worth_sweeping(const struct idle_policy *policy, uint64_t held);

// Did most of the idle bytes stay idle throughout the window that began last?
void idle_begin_window(struct idle_policy *policy, uint64_t held);
bool idle_was_unneeded(const struct idle_policy *policy);
