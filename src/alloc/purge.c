// Gives the idle policy the heaps' sums and the time, and does what it says.
#include "alloc/purge.h"

#include "alloc/chores.h"
#include "alloc/idle.h"
#include "alloc/room.h"
#include "os/os.h"
#include "os/rank.h"
#include "os/spare_stack.h"

static struct heap *heaps[ARENA_MOST];
static atomic_uint heap_count;
static void (*observer)(void);

void purge_add_heap(struct heap *heap) {
    DEBUG_ASSERT(heap_count < ARENA_MOST);
    heaps[heap_count] = heap;
    heap_count++;
}

void purge_set_cap(uint64_t cap) {
    idle_configure(&idle_of_process, cap);
}

void purge_set_observer(void (*before_purge)(void)) {
    observer = before_purge;
}

static size_t held_by_all(void) {
    size_t held = 0;
    for (unsigned i = 0, count = heap_count; i < count; i++)
        held += heaps[i]->arena.pages.held;
    return held;
}

static size_t excused_in_all(void) {
    size_t excused = 0;
    for (unsigned i = 0, count = heap_count; i < count; i++)
        excused += arena_excused(&heaps[i]->arena);
    return excused;
}

static size_t held_unexcused(void) {
    return excess(held_by_all(), excused_in_all());
}

static void purge(void *argument) {
    bool all = *(bool *)argument;
    ASSERT_MAY_TAKE(RANK_HEAP);
    if (observer)
        observer();
    idle_begin_purge(&idle_of_process);
    for (unsigned i = 0, count = heap_count; i < count; i++) {
        if (!all && arena_excused(&heaps[i]->arena))
            continue;
        if (heaps[i]->allocator->trim)
            heaps[i]->allocator->trim(heaps[i]);
        arena_purge(&heaps[i]->arena);
    }
    idle_end_purge(&idle_of_process, all ? held_by_all() : held_unexcused());
}

void purge_all(void) {
    spare_stack_run(purge, &(bool){true});
}

void purge_unexcused(void) {
    spare_stack_run(purge, &(bool){false});
}

bool purge_worth_sweeping(void) {
    return idle_worth_sweeping(&idle_of_process, held_unexcused());
}

void purge_begin_window(void) {
    idle_begin_window(&idle_of_process, held_unexcused());
}

bool purge_was_unneeded(void) {
    return idle_was_unneeded(&idle_of_process);
}

static void ask_for_sweep(void) {
    if (purge_worth_sweeping())
        chores_ask();
}

void purge_note_unexcused(void) {
    idle_note_free(&idle_of_process);
    ask_for_sweep();
}

void purge_note_use(int64_t change) {
    struct idle_change state = {
        .used = change, .held = held_by_all(), .excused = excused_in_all(), .now = os_now()};
    if (idle_exceeded(&idle_of_process, state)) {
        purge_all();
        pages_note_purge(state.held);
    }
    if (change >= 0)
        return;
    if (idle_has_risen(&idle_of_process))
        room_check_limits();
    ask_for_sweep();
}
