// Each entry point first unwinds its stacks to make a host site's key. It then takes the lock,
// applies the releases that were missed, and updates the tables and the RSS sampler.
#include "preload/rss/host.h"

#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/rss/compiler.h"
#include "preload/rss/mappings.h"
#include "preload/rss/page_count.h"
#include "preload/rss/sampler.h"
#include "preload/rss/watched.h"
#include "preload/state/settings.h"
#include "preload/state/thread.h"
#include "preload/stats/ages.h"
#include "preload/stats/events.h"
#include "preload/stats/host_sites.h"
#include "preload/stats/snapshots.h"
#include "preload/unwind/python.h"
#include "preload/unwind/stack.h"
#include "preload/unwind/walk.h"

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
    sampler_be_thorough();
    host_recording = true;
}

static bool lies_in(const struct range *range, uintptr_t address) {
    return address >= range->start && address < range->end;
}

bool host_ignores(const void *caller) {
    uintptr_t address = (uintptr_t)caller;
    return loaded_self_holds(address) || lies_in(&loader, address) ||
           lies_in(&other_malloc, address);
}

// The queue of missed releases: a small array whose slots are claimed by compare-and-swap.
enum { QUEUE_SLOTS = 256, EMPTY = 0, CLAIMED = 1 };

static struct {
    atomic_uintptr_t address;
    uint64_t size;
} queue[QUEUE_SLOTS];
static atomic_bool has_queued;

void host_queue_release(uintptr_t address, uint64_t size) {
    for (size_t i = 0; i < QUEUE_SLOTS; i++) {
        if (queue[i].address != EMPTY ||
            !atomic_compare_exchange_strong(&queue[i].address, &(uintptr_t){EMPTY}, CLAIMED))
            continue;
        queue[i].size = size;
        queue[i].address = address;
        has_queued = true;
        return;
    }
}

void host_drain_releases(void (*release)(uintptr_t address, uint64_t size)) {
    if (LIKELY(!has_queued))
        return;
    has_queued = false;
    for (size_t i = 0; i < QUEUE_SLOTS; i++) {
        uintptr_t address = queue[i].address;
        if (address > CLAIMED) {
            release(address, queue[i].size);
            queue[i].address = EMPTY;
        }
    }
}

// A compiler alone has tens of thousands of stacks, and TVM's sites must still find room in the
// ledger. So as it fills, sampled blocks first lose their native stacks, and in the end new places
// get reusable sites (preload/stats/host_sites.h).
enum room { ROOM_FOR_ALL, ROOM_FOR_LARGE, ROOM_FOR_NONE };

static _Atomic enum room room;

static void measure_room(void) {
    room = ledger_has_spare_room(2 * MIB)    ? ROOM_FOR_ALL
           : ledger_has_spare_room(16 * MIB) ? ROOM_FOR_LARGE
                                             : ROOM_FOR_NONE;
}

static ledger_ref take_native(enum ledger_host_kind kind, const struct walk_origin *origin) {
    if (!origin)
        return 0;
    if (room == ROOM_FOR_ALL || (room == ROOM_FOR_LARGE && kind != HOST_SAMPLED))
        return stack_native(NULL, origin, NULL);
    return stack_native_if_known(origin);
}

NOINLINE static void make_reusable(struct host_site_key *key, const struct walk_origin *origin) {
    bool lacks_native = key->native_stack == INTERN_NO_ROOM;
    bool lacks_python = key->python_stack == INTERN_NO_ROOM;
    uint64_t digest = stack_digest(lacks_native ? origin : NULL, lacks_python);
    lock_take();
    enum reusable_claim claim = host_sites_get(key, false)
                                    ? REUSABLE_KNOWN
                                    : host_sites_claim_reusable(key, digest, settings()->frames);
    lock_drop();
    if (claim == REUSABLE_NO_ROOM)
        *key = (struct host_site_key){.kind = key->kind, .overflow = true};
    if (claim == REUSABLE_NEW && lacks_native)
        stack_rewrite_native(key->native_stack, origin);
    if (claim == REUSABLE_NEW && lacks_python)
        stack_rewrite_python(key->python_stack);
}

// Unwinds the stacks, but not the native one if `origin` is NULL. Call without the lock.
static struct host_site_key make_site_key(enum ledger_host_kind kind,
                                          const struct walk_origin *origin) {
    ledger_ref native = take_native(kind, origin);
    ledger_ref python = room == ROOM_FOR_NONE ? stack_python_if_known() : stack_python();
    if (kind == HOST_SAMPLED && native == INTERN_NO_ROOM && python)
        native = 0;
    struct host_site_key key = {
        .kind = kind, .native_stack = native, .python_stack = python, .tag = thread_tag_in_force()};
    if (room == ROOM_FOR_NONE || native == INTERN_NO_ROOM || python == INTERN_NO_ROOM)
        make_reusable(&key, origin);
    return key;
}

// Needs the lock. If there is no room, returns the overflow site of that kind, or failing that 0.
static ledger_ref site_for(const struct host_site_key *key) {
    ledger_ref site = key->reusable ? host_sites_take_reusable(key) : host_sites_get(key, false);
    if (LIKELY(site && !key->overflow && !key->reusable))
        return site;
    measure_room();
    if (!site)
        site = host_sites_get(key, true);
    return site
               ? site
               : host_sites_get(&(struct host_site_key){.kind = key->kind, .overflow = true}, true);
}

static void count_in_filter(const void *pointer, int change) {
    _Atomic uint8_t *count = host_filter_of(pointer);
    uint8_t before = atomic_load_explicit(count, memory_order_relaxed);
    if (before != UINT8_MAX)
        atomic_store_explicit(count, (uint8_t)(before + change), memory_order_relaxed);
}

static uint64_t weight_of(uint64_t size) {
    return size < WATCHED_MIN_BYTES ? WATCHED_SAMPLE_INTERVAL : size;
}

// `block` may be NULL.
static void forget_block(struct watched *block) {
    if (!block)
        return;
    host_sites_free(block->host_site, weight_of(block->size), block->last_use);
    count_in_filter(block->pointer, -1);
    watched_remove(&watched_of_host, block);
}

static void apply_release(uintptr_t address, uint64_t size) {
    if (size)
        mappings_remove(address, size);
    else
        forget_block(watched_find(&watched_of_host, (void *)address));
}

// Applies the releases that were missed. Needs the lock. Call it before changing the tables.
static void apply_missed_releases(void) {
    host_drain_releases(apply_release);
}

// The child of a raw clone or _Fork is not recorded: it may have inherited a lock that is held.
static bool try_enter(void) {
    return ledger_pid() == getpid() && fork_barrier_try_enter();
}

static void lock_tables(void) {
    lock_take();
    apply_missed_releases();
    thread_flush(thread_current);
}

static void unlock_and_leave(int saved_errno) {
    sampler_drop_lock();
    fork_barrier_leave();
    errno = saved_errno;
}

// Skips asking malloc for its figures. For calls such as mmap, which a signal handler may make
// after interrupting malloc.
static void unlock_and_leave_safely(int saved_errno) {
    sampler_unfinished = 0;
    unlock_and_leave(saved_errno);
}

// Returns with the lock held.
static ledger_ref find_site(enum ledger_host_kind kind, uint64_t bytes,
                            const struct walk_origin *origin) {
    struct host_site_key key = make_site_key(kind, origin);
    lock_tables();
    sampler_before_alloc(bytes, (struct ledger_place){key.native_stack, key.python_stack},
                         kind == HOST_BLOCK || kind == HOST_SAMPLED);
    event_tick();
    return site_for(&key);
}

// Is TVM's own allocator making this call? The block is then counted as TVM's.
static bool is_for_tvm(void) {
    const struct thread *thread = thread_current;
    return thread && thread->request_is_on_cpu;
}

NOINLINE void host_note_block(void *pointer, size_t size) {
    int saved = errno;
    if (is_for_tvm() || !try_enter())
        return;
    ledger_ref site = find_site(size < WATCHED_MIN_BYTES ? HOST_SAMPLED : HOST_BLOCK,
                                weight_of(size), &WALK_FROM_CALLER);
    forget_block(watched_find(&watched_of_host, pointer)); // freed by a path with no hook
    struct watched block = {.pointer = pointer,
                            .size = size,
                            .host_site = site,
                            .last_use = (uint32_t)ages_now(),
                            .forks = page_count_forks()};
    if (site && watched_add(&watched_of_host, block)) {
        count_in_filter(pointer, 1);
        host_sites_alloc(site, weight_of(size), size, block.last_use);
    }
    unlock_and_leave(saved);
}

NOINLINE size_t host_release_block(void *pointer) {
    int saved = errno;
    if (!try_enter()) {
        host_queue_release((uintptr_t)pointer, 0);
        return 0;
    }
    lock_tables();
    struct watched *block = watched_find(&watched_of_host, pointer);
    size_t size = block ? block->size : 0;
    if (block)
        sampler_before_release(weight_of(size));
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
        host_queue_release((uintptr_t)start, size);
        return HOST_KIND_END;
    }
    lock_tables();
    sampler_before_release(size);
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
    sampler_before_release(size);
    unlock_and_leave_safely(saved);
}

// Does nothing in a signal handler: one that ends the process should not be kept waiting.
void host_before_exit(void) {
    int saved = errno;
    if (!settings_active_here() || os_may_be_in_handler() || !try_enter())
        return;
    lock_tables();
    thread_flush(thread_current);
    sampler_at_end();
    unlock_and_leave_safely(saved);
}

// `key` names the line that loaded the library. It is NULL if that is not known or not recorded.
static void add_library(const struct image *image, const struct host_site_key *key) {
    uintptr_t start;
    uintptr_t end;
    image_span(image, &start, &end);
    start = os_round_down_to_page(start);
    if (start >= end)
        return;
    lock_take();
    apply_missed_releases();
    if (key)
        sampler_before_alloc(end - start,
                             (struct ledger_place){key->native_stack, key->python_stack}, true);
    mappings_add(start, end - start, key ? site_for(key) : 0);
    sampler_drop_lock();
}

static bool add_library_without_site(const struct image *image, void *unused) {
    add_library(image, NULL);
    return false;
}

void host_note_all_libraries(void) {
    loaded_each(add_library_without_site, NULL);
}

NOINLINE void host_note_library(const struct image *image) {
    ASSERT_FORKS_BARRED();
    if (!host_is_recording()) {
        add_library(image, NULL);
        return;
    }
    struct host_site_key key = make_site_key(HOST_LIBRARY, &WALK_FROM_CALLER);
    add_library(image, &key);
    compiler_note_library(image);
}
