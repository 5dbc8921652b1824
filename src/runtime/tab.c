// The owner marks its tab busy for a few instructions, in which it never blocks. A thread that
// closes the tab waits for that, and the owner never waits.
#include "runtime/tab.h"

#include "os/lock.h"
#include "os/machine.h"
#include "os/os.h"
#include "runtime/scopes.h"
#include "runtime/stamps.h"
#include "stats/ages.h"
#include "stats/events.h"
#include "stats/stats.h"

#define MOST_LEASED (256 * KIB) // to one tab

// With less room than this, a part of it would be of no use to a tab that wants spare room.
#define AMPLE_ROOM (64 * KIB)

enum { CLOSED, OPEN, BUSY };
enum { SPARE_ONE_PART_IN = 4, SPINS = 1000, LEAST_ACCUMULATED = 8 };

static struct tab *open_tabs;
static uint64_t leased, filed;

static bool enter(struct tab *tab) {
    lock_busy++; // first, or a signal handler could close the tab after it was seen to be open
    atomic_signal_fence(memory_order_seq_cst);
    int state = atomic_load_explicit(&tab->state, memory_order_relaxed);
    if (state == OPEN &&
        (lock_is_needless() || atomic_compare_exchange_strong(&tab->state, &state, BUSY)))
        return true;
    lock_busy--;
    return false;
}

static void leave(struct tab *tab) {
    atomic_store_explicit(&tab->state, OPEN, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    lock_busy--;
}

static size_t kind_of(const struct tab *tab, const struct habit *habit) {
    return (size_t)(habit - tab->habits.items);
}

static bool would_rise(const struct tab *tab, const struct habit *habit) {
    return event_small_blocks(habit->site) >= tab->quotas[kind_of(tab, habit)];
}

static bool has_room(const struct tab *tab, const struct habit *habit) {
    return tab->count < TAB_BLOCKS && tab->bytes + habit->block.bytes <= tab->lease &&
           !would_rise(tab, habit);
}

// Past the end of a call a block has an age, and past a mark it is of another phase.
static bool is_current(const struct tab *tab) {
    return tab->stamp == ages_now() && !event_marks_due();
}

bool tab_put(struct tab *tab, const struct habit *habit, void *pointer) {
    if (!enter(tab))
        return false;
    bool fits = has_room(tab, habit) && is_current(tab);
    if (LIKELY(fits)) {
        tab->pointers[tab->count] = pointer;
        tab->kinds[tab->count++] = (uint8_t)kind_of(tab, habit);
        tab->bytes += habit->block.bytes;
        event_small_alloc(habit->site, habit->block.bytes, false);
    }
    leave(tab);
    return fits;
}

static const struct habit *take_off(struct tab *tab, unsigned index) {
    uint8_t kind = tab->kinds[index];
    const struct habit *habit = &tab->habits.items[kind];
    tab->count--;
    tab->pointers[index] = tab->pointers[tab->count];
    tab->kinds[index] = tab->kinds[tab->count];
    tab->bytes -= habit->block.bytes;
    tab->gone[kind]++;
    event_small_free(habit->site, habit->block.bytes, false);
    return habit;
}

const struct habit *tab_take(struct tab *tab, const void *pointer) {
    if (!enter(tab))
        return NULL;
    unsigned above = is_current(tab) ? tab->count : 0;
    while (above && tab->pointers[above - 1] != pointer)
        above--;
    const struct habit *habit = above ? take_off(tab, above - 1) : NULL;
    leave(tab);
    return habit;
}

static void file_block(const struct tab *tab, const struct habit *habit, void *pointer) {
    struct block *block = blocks_add(habit->scope->device, pointer);
    uint64_t bytes = habit->block.bytes;
    event_small_undo(habit->site, bytes, false);
    filed += bytes;
    block->backing = habits_backing(habit);
    block->site = habit->site;
    block->size = bytes & BLOCK_MOST_BYTES;
    block->shape = event_shape_alloc(habit->scope->index, &habit->block);
    block->thread = tab->thread;
    event_alloc(habit->site, &habit->block, false);
    stamps_begin(block, tab->stamp);
}

static void take_from_owner(struct tab *tab) {
    int expected = OPEN;
    for (unsigned i = 0; !atomic_compare_exchange_strong(&tab->state, &expected, CLOSED); i++) {
        expected = OPEN;
        if (i < SPINS)
            machine_spin();
        else
            os_pause();
    }
}

NOINLINE static void close_open(struct tab *tab) {
    take_from_owner(tab);
    struct tab **link = &open_tabs;
    while (*link != tab)
        link = &(*link)->next_open;
    *link = tab->next_open;
    leased -= tab->lease;
    for (size_t i = 0; i < HABITS; i++) {
        const struct habit *habit = &tab->habits.items[i];
        if (tab->gone[i])
            event_small_gone(habit->site, tab->gone[i], habit->block.bytes, tab->stamp);
        tab->gone[i] = tab->quotas[i] = 0;
    }
    blocks_unreserve(TAB_BLOCKS);
    for (size_t i = 0; i < tab->count; i++)
        file_block(tab, &tab->habits.items[tab->kinds[i]], tab->pointers[i]);
    tab->accumulates = tab->count >= LEAST_ACCUMULATED;
    tab->count = 0;
    tab->bytes = tab->lease = 0;
}

static bool is_open(const struct tab *tab) {
    return atomic_load_explicit(&tab->state, memory_order_relaxed) != CLOSED;
}

void tab_close(struct tab *tab) {
    ASSERT_LOCKED();
    if (is_open(tab))
        close_open(tab);
}

void tab_close_all(void) {
    ASSERT_LOCKED();
    while (open_tabs)
        close_open(open_tabs);
}

bool tab_is_any_open(void) {
    ASSERT_LOCKED();
    return open_tabs != NULL;
}

uint64_t tab_collect_filed(void) {
    ASSERT_LOCKED();
    uint64_t bytes = filed;
    filed = 0;
    return bytes;
}

static bool open_closed(struct tab *tab, uint32_t thread) {
    if (!blocks_reserve(TAB_BLOCKS))
        return false;
    tab->thread = thread;
    tab->stamp = ages_now();
    tab->next_open = open_tabs;
    open_tabs = tab;
    atomic_store_explicit(&tab->state, OPEN, memory_order_relaxed);
    return true;
}

static void lend(struct tab *tab, uint64_t bytes) {
    bytes = min_u64(bytes, MOST_LEASED - tab->lease);
    tab->lease += bytes;
    leased += bytes;
    event_small_leased(leased);
}

static uint64_t unleased_room(uint32_t scope) {
    return excess(min_u64(stats_room_in_scope(scope), stats_room_on_device(scope)), leased);
}

// A tab with few blocks soon has the lease that it needs, and more would keep room from others
// and widen the doubt about the peak of several processes.
static bool wants_spare_room(const struct tab *tab) {
    return tab->accumulates || tab->count >= LEAST_ACCUMULATED;
}

bool tab_extend(struct tab *tab, const struct habit *habit, uint32_t thread) {
    uint64_t bytes = habit->block.bytes;
    if (tab->count == TAB_BLOCKS || tab->bytes + bytes > MOST_LEASED || !is_current(tab))
        tab_close(tab);
    uint64_t needed = excess(tab->bytes + bytes, tab->lease);
    uint64_t room = unleased_room(habit->scope->index);
    uint64_t quota = stats_blocks_below_rise(habit->site);
    if (needed > room || event_small_blocks(habit->site) >= quota ||
        (!is_open(tab) && !open_closed(tab, thread)))
        return false;
    tab->quotas[kind_of(tab, habit)] = quota;
    uint64_t spare = room >= AMPLE_ROOM ? room / SPARE_ONE_PART_IN : room;
    lend(tab, max_u64(needed, wants_spare_room(tab) ? spare : 0));
    return true;
}

void tab_note_free(struct tab *tab, const struct ledger_site *site, uint64_t bytes) {
    ASSERT_LOCKED();
    if (!is_open(tab) || !wants_spare_room(tab))
        return;
    bool is_habitual = false;
    for (size_t i = 0; i < HABITS; i++) {
        if (tab->quotas[i] && tab->habits.items[i].site == site) {
            tab->quotas[i] = stats_blocks_below_rise(site);
            is_habitual = true;
        }
    }
    if (is_habitual)
        lend(tab, min_u64(bytes, unleased_room(site->key.scope)));
}

void tab_make_room(const struct scope *scope, uint64_t bytes) {
    ASSERT_LOCKED();
    if (LIKELY(!open_tabs) || scope->device.type != DEVICE_CPU)
        return;
    if (bytes + leased > stats_room_on_device(scope->index) ||
        (scope->role == ROLE_TENSOR && bytes + leased > stats_room_in_scope(scope->index)))
        tab_close_all();
}
