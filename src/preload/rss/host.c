// Each entry takes its stacks first, and then the lock for the tables and the lookout.
#include "preload/rss/host.h"

#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "ledger/write/writer.h"
#include "preload/rss/census.h"
#include "preload/rss/host_place.h"
#include "preload/rss/lookout.h"
#include "preload/rss/mappings.h"
#include "preload/rss/missed.h"
#include "preload/rss/samples.h"
#include "preload/state/settings.h"
#include "preload/state/thread.h"
#include "preload/stats/ages.h"
#include "preload/stats/events.h"
#include "preload/stats/snapshots.h"
#include "preload/unwind/python.h"

#include <errno.h>
#include <sys/auxv.h>
#include <unistd.h>

atomic_bool host_recording;
_Atomic uint8_t host_filter[1 << HOST_FILTER_BITS];

static struct range loader, other_malloc;

void host_start(void) {
    struct image image;
    if (loaded_find(getauxval(AT_BASE), &image))
        image_span(&image, &loader.start, &loader.end);
    if (!glibc_heap_is_used() && loaded_first("malloc", &image))
        image_span(&image, &other_malloc.start, &other_malloc.end);
    ledger_add_hook(HOOK_HOST);
    lookout_be_thorough();
    host_recording = true;
}

static bool lies_in(const struct range *range, uintptr_t address) {
    return address >= range->start && address < range->end;
}

bool host_ignores(const void *caller) {
    uintptr_t address = (uintptr_t)caller;
    return loaded_shim_holds(address) || lies_in(&loader, address) ||
           lies_in(&other_malloc, address);
}

static void count_in_filter(const void *pointer, int change) {
    _Atomic uint8_t *count = host_filter_of(pointer);
    uint8_t before = atomic_load_explicit(count, memory_order_relaxed);
    if (before != UINT8_MAX)
        atomic_store_explicit(count, (uint8_t)(before + change), memory_order_relaxed);
}

static uint64_t weight_of(uint64_t size) {
    return size < WATCHED_LEAST_BYTES ? SAMPLES_INTERVAL : size;
}

// `block` may be NULL.
static void forget_block(struct watched *block) {
    if (!block)
        return;
    host_sites_free(block->host_site, weight_of(block->size), block->stamp);
    count_in_filter(block->pointer, -1);
    watched_remove(&watched_of_host, block);
}

static void catch_up(uintptr_t address, uint64_t size) {
    if (size)
        mappings_remove(address, size);
    else
        forget_block(watched_find(&watched_of_host, (void *)address));
}

void host_catch_up(void) {
    missed_take_all(catch_up);
}

// A child of raw clone or _Fork may have a lock that nobody will drop.
static bool try_enter(void) {
    return ledger_pid() == getpid() && gate_try_enter();
}

static void lock_tables(void) {
    lock_take();
    host_catch_up();
    thread_settle(thread_current);
}

static void unlock_and_leave(int saved_errno) {
    lookout_drop_lock();
    gate_leave();
    errno = saved_errno;
}

// For the calls that a signal handler may make while it has interrupted malloc.
static void unlock_and_leave_safely(int saved_errno) {
    lookout_unfinished = 0;
    unlock_and_leave(saved_errno);
}

// Returns with the lock held.
static ledger_ref find_site(enum ledger_host_kind kind, uint64_t bytes,
                            const struct walk_origin *origin) {
    struct host_site_key key = host_place_key(kind, origin);
    lock_tables();
    lookout_before_alloc(bytes, (struct ledger_place){key.native_stack, key.python_stack},
                         kind == HOST_BLOCK || kind == HOST_SAMPLED);
    event_tick();
    return host_place_site(&key);
}

// With TVM's own allocator, the block is TVM's and is counted as that.
static bool is_for_tvm(void) {
    const struct thread *thread = thread_current;
    return thread && thread->request_is_on_cpu;
}

NOINLINE void host_note_block(void *pointer, size_t size) {
    int saved = errno;
    if (is_for_tvm() || !try_enter())
        return;
    ledger_ref site = find_site(size < WATCHED_LEAST_BYTES ? HOST_SAMPLED : HOST_BLOCK,
                                weight_of(size), &WALK_FROM_CALLER);
    forget_block(watched_find(&watched_of_host, pointer)); // freed by a way that has no hook
    struct watched block = {.pointer = pointer,
                            .size = size,
                            .host_site = site,
                            .stamp = (uint32_t)ages_now(),
                            .forks = census_forks()};
    if (site && watched_add(&watched_of_host, block)) {
        count_in_filter(pointer, 1);
        host_sites_alloc(site, weight_of(size), size, block.stamp);
    }
    unlock_and_leave(saved);
}

NOINLINE size_t host_release_block(void *pointer) {
    int saved = errno;
    if (!try_enter()) {
        missed_add((uintptr_t)pointer, 0);
        return 0;
    }
    lock_tables();
    struct watched *block = watched_find(&watched_of_host, pointer);
    size_t size = block ? block->size : 0;
    if (block)
        lookout_before_release(weight_of(size));
    if (block && UNLIKELY(python_exiting()))
        snapshots_note_freed_at_exit(weight_of(size));
    forget_block(block);
    unlock_and_leave(saved);
    return size;
}

NOINLINE void host_note_mapping(void *start, size_t size, enum ledger_host_kind kind) {
    int saved = errno;
    if (!try_enter())
        return;
    ledger_ref site = find_site(kind, size, &WALK_FROM_CALLER);
    if (site)
        mappings_add((uintptr_t)start, size, site);
    unlock_and_leave_safely(saved);
}

enum ledger_host_kind host_release_mapping(void *start, size_t size) {
    int saved = errno;
    if (!try_enter()) {
        missed_add((uintptr_t)start, size);
        return HOST_KIND_END;
    }
    lock_tables();
    lookout_before_release(size);
    const struct range *range = ranges_find(mappings_all(), (uintptr_t)start);
    enum ledger_host_kind kind =
        range && range->value ? host_sites_at((ledger_ref)range->value)->kind : HOST_KIND_END;
    mappings_remove((uintptr_t)start, size);
    unlock_and_leave_safely(saved);
    return kind;
}

void host_before_discard(size_t size) {
    int saved = errno;
    if (!try_enter())
        return;
    lock_tables();
    lookout_before_release(size);
    unlock_and_leave_safely(saved);
}

// A handler that ends the process should not be kept waiting.
void host_before_exit(void) {
    int saved = errno;
    if (!settings_active_here() || os_may_be_in_handler() || !try_enter())
        return;
    lock_tables();
    thread_settle(thread_current);
    lookout_at_end();
    unlock_and_leave_safely(saved);
}
