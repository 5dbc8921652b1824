// The only code that joins allocators to statistics, with its helpers scratch.c and labels.c.
#include "runtime/router.h"

#include "alloc/room.h"
#include "capture/python.h"
#include "os/lock.h"
#include "runtime/kernel.h"
#include "runtime/recording.h"
#include "runtime/scratch.h"
#include "runtime/upkeep.h"
#include "stats/events.h"
#include "stats/site_key.h"
#include "stats/stats.h"

#include <string.h>

// No kernel grants this much, and TVM can round it up without overflow.
#define IMPOSSIBLE_SIZE ((size_t)1 << 62)

static _Atomic uint64_t limited_bytes; // CPU data in use or being allocated, if there is a limit
static uint32_t last_serial;
static THREAD_LOCAL struct request *innermost;

static bool is_limited(struct device device, enum ledger_role role) {
    return recording_options.limit && device.type == DEVICE_CPU && role != ROLE_WORKSPACE;
}

static struct scope *scope_of(struct request *request) {
    if (!request->scope)
        request->scope = scopes_get(request->device, request->role, request->mem_scope);
    return request->scope;
}

void router_declare(struct request *own, struct walk_origin origin) {
    own->thread = NULL;
    own->origin = origin;
    own->enclosing = innermost;
    innermost = own;
}

struct request *router_enter(struct request *own, struct device device, enum ledger_role role,
                             const char *mem_scope) {
    struct thread *thread = thread_get();
    if (UNLIKELY(!thread || lock_reentered()))
        return NULL;
    if (thread->request && device_equal(thread->request->device, device))
        return thread->request;
    // Field by field: clearing the whole of it costs more than the rest of this function.
    own->thread = thread;
    own->outer = thread->request;
    own->device = device;
    own->role = role;
    own->mem_scope = mem_scope;
    own->scope = NULL;
    own->sized = own->reserved = own->refused = own->failing = own->finished = own->pooled = false;
    own->backed = NULL;
    own->block.bytes = 0;
    own->block.dtype = (struct ledger_dtype){0};
    own->block.dimensions = -1;
    memset(own->block.shape, 0, sizeof own->block.shape);
    thread->request = own;
    recording_catch_up(thread);
    return own;
}

struct request *router_enter_workspace(struct request *own, struct device device,
                                       struct call call) {
    own->call = call;
    return router_enter(own, device, ROLE_WORKSPACE, NULL);
}

uint64_t router_bytes_of(int dimensions, const int64_t *shape, struct ledger_dtype dtype) {
    uint64_t bits = (uint64_t)dtype.bits * dtype.lanes;
    for (int i = 0; i < dimensions; i++)
        bits *= (uint64_t)shape[i];
    return (bits + 7) / 8;
}

void router_describe(struct request *request, int dimensions, const int64_t *shape,
                     struct ledger_dtype dtype) {
    if (!request || request->block.dtype.bits || request->sized)
        return;
    request->block.dtype = dtype;
    if (dimensions >= 0)
        request->block.bytes = router_bytes_of(dimensions, shape, dtype);
    if (dimensions < 0 || dimensions > LEDGER_DIMENSIONS)
        return;
    request->block.dimensions = dimensions;
    for (int i = 0; i < dimensions; i++)
        request->block.shape[i] = shape[i];
}

size_t router_admit(struct request *request, size_t size) {
    if (UNLIKELY(!request))
        return size;
    if (!request->sized) {
        request->sized = true;
        request->block.bytes = size;
        if (UNLIKELY(is_limited(request->device, request->role))) {
            uint64_t before = limited_bytes;
            do
                request->refused = size > excess(recording_options.limit, before);
            while (!request->refused &&
                   !atomic_compare_exchange_weak(&limited_bytes, &before, before + size));
            request->reserved = !request->refused;
        }
    }
    return request->refused ? IMPOSSIBLE_SIZE : size;
}

// The caller of these two holds the lock.

static void end_use(struct block *block, bool at_exit) {
    if (!block->site)
        return;
    event_free(block->site, block->size, at_exit);
    if (UNLIKELY(is_limited(block->device, scopes_at(block->site->key.scope)->role)))
        limited_bytes -= block->size;
    block->site = NULL;
}

static void set_backing(struct block *block, struct backing backing) {
    // A heap counts what it holds by itself.
    if (block->backing.present && !block->backing.routed)
        event_hold(block->backing.scope, -(int64_t)block->backing.size);
    if (backing.present && !backing.routed)
        event_hold(backing.scope, (int64_t)backing.size);
    block->backing = backing;
}

NOINLINE static void file_backing(struct request *request) {
    lock_take();
    struct block *block = blocks_add(request->device, request->backed);
    if (block)
        set_backing(block, request->backing);
    lock_drop();
    request->backed = NULL;
}

// Usually the backing waits, to share one turn of the lock with the use.
static void flush_backing(struct request *request) {
    if (UNLIKELY(request->backed))
        file_backing(request);
}

void router_note_unpooled(struct request *request) {
    struct heap *heap = request && scope_of(request) ? request->scope->heap : NULL;
    if (heap && heap->arena.replaces_pool)
        heap->arena.replaces_pool = false;
}

bool router_pool_overgrown(struct request *request) {
    if (LIKELY(!room_shortage()) || !request || request->device.type != DEVICE_CPU ||
        recording_options.data == ALLOCATOR_TVM || !scope_of(request))
        return false;
    lock_take();
    struct ledger_level level = stats_scope_level(request->scope->index);
    lock_drop();
    return level.held > 2 * level.peak + MIB; // a pool rounds small blocks up to pages
}

void *router_route(struct request *request, size_t size, size_t alignment) {
    if (UNLIKELY(!request))
        return NULL;
    flush_backing(request);
    struct scope *scope = scope_of(request);
    void *pointer = NULL;
    // TVM rejects any other alignment, and should go on doing so.
    bool valid = alignment >= sizeof(void *) && !(alignment & (alignment - 1));
    if (LIKELY(scope && valid && !request->refused && blocks_roomy())) {
        pointer = thread_alloc(thread_current, scope, size, alignment);
        if (UNLIKELY(!pointer && scope->heap)) {
            if (heap_is_open(scope->heap))
                upkeep_reclaim();
            upkeep_after_heap_use();
            pointer = thread_alloc(thread_current, scope, size, alignment);
        }
    }
    request->failing = !pointer;
    if (pointer) {
        request->backed = pointer;
        request->backing = (struct backing){.size = size,
                                            .scope = scope->index,
                                            .alignment_log = (uint8_t)__builtin_ctzl(alignment),
                                            .present = true,
                                            .routed = true};
    }
    return pointer;
}

void router_backed(struct request *request, void *pointer, size_t size) {
    if (!request || !request->scope)
        return;
    flush_backing(request);
    request->failing = !pointer && size;
    request->backed = pointer;
    request->backing =
        (struct backing){.size = size, .scope = request->scope->index, .present = true};
}

static ledger_ref native_stack_of(const struct request *request) {
    struct thread *thread = request->thread;
    return request->role == ROLE_WORKSPACE
               ? callers_get(thread, request->device, request->call)->stack
               : stack_native(&thread->stacks, &request->origin, kernel_locate(thread));
}

static struct ledger_site_key key_of(const struct request *request) {
    struct thread *thread = request->thread;
    ledger_ref stack = native_stack_of(request); // first, since it finds the running kernel
    return (struct ledger_site_key){request->scope->index, thread->record, thread->context.op,
                                    stack, thread_python_stack(thread)};
}

// The caller of these two holds the lock.

static struct ledger_site *site_for(struct thread *thread, const struct ledger_site_key *key) {
    if (!thread->last_site || !site_key_equal(&thread->last_site->key, key))
        thread->last_site = stats_site(key);
    return thread->last_site;
}

static void begin_use(struct request *request, struct block *block,
                      const struct ledger_site_key *key) {
    struct thread *thread = request->thread;
    end_use(block, false); // TVM freed it by a way that has no hook
    if (request->backed == block->pointer) {
        set_backing(block, request->backing);
        request->backed = NULL;
    } else if (!block->backing.present && !request->pooled && !request->backed) {
        set_backing(block, (struct backing){.size = request->block.bytes,
                                            .scope = request->scope->index,
                                            .present = true});
    }
    block->site = site_for(thread, key);
    block->size = request->block.bytes;
    block->thread = thread->id;
    block->serial = ++last_serial;
    request->reserved = false;
    if (request->role == ROLE_WORKSPACE && block->backing.routed)
        thread->scratch.in_table++;
    bool waits = request->role == ROLE_STORAGE && !key->op && block->site->key.thread;
    uint64_t epoch = event_alloc(block->site, &request->block, waits);
    if (waits)
        thread->labels.waiting[thread->labels.count++] = (struct waiting_block){
            block->pointer, block->device, block->serial, epoch, block->site, request->block};
}

void *router_leave(struct request *own, void *pointer) {
    struct thread *thread = own->thread;
    if (!thread || !pointer || !scope_of(own))
        return pointer;
    own->finished = true;
    if (own->role == ROLE_WORKSPACE) {
        bool routed = own->backed == pointer && own->backing.routed;
        if (!routed)
            flush_backing(own);
        if (scratch_record(thread, own->scope, callers_get(thread, own->device, own->call),
                           &own->block, pointer, routed ? &own->backing : NULL)) {
            own->backed = NULL;
            return pointer;
        }
    }
    if (UNLIKELY(thread->labels.count == LABELS_WAITING))
        labels_resolve(thread, 0, NULL, NULL);
    struct ledger_site_key key = key_of(own);
    lock_take();
    recording_ensure_file();
    thread_settle(thread);
    struct block *block = blocks_add(own->device, pointer);
    if (LIKELY(block))
        begin_use(own, block, &key);
    lock_drop();
    return pointer;
}

NOINLINE static void record_failure(struct request *request) {
    struct ledger_site_key key = key_of(request);
    lock_take();
    recording_ensure_file();
    event_failure(stats_site(&key), request->block.bytes);
    lock_drop();
}

void router_close(struct request *own) {
    innermost = own->enclosing;
    if (!own->thread)
        return;
    own->thread->request = own->outer;
    flush_backing(own);
    if (UNLIKELY(own->reserved))
        limited_bytes -= own->block.bytes;
    if (UNLIKELY(own->failing && !own->finished && own->scope))
        record_failure(own);
}

UNWINDING_HANDLER(router_unwinding, router_close(innermost))

// TVM throws when workspace is freed on another thread, or when a pointer is not workspace.
static bool is_own_workspace(const struct block *block, const struct thread *thread) {
    return block->site && scopes_at(block->site->key.scope)->role == ROLE_WORKSPACE &&
           (!block->backing.routed || (thread && block->thread == thread->id));
}

static void give_back(struct thread *thread, void *pointer, struct backing backing) {
    if (thread && scopes_at(backing.scope)->role == ROLE_WORKSPACE)
        thread->scratch.in_table--;
    thread_free(thread, pointer, backing);
    if (UNLIKELY(scopes_held_changed()))
        thread_check_in(thread);
}

bool router_release(struct device device, void *pointer, enum release how) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!pointer || !recording_active()))
        return false;
    if (UNLIKELY(lock_reentered()))
        return device.type == DEVICE_CPU; // it may be tvmem's, so it is left unfreed
    if (thread && UNLIKELY(thread->request))
        flush_backing(thread->request);
    bool at_exit = python_exiting();
    struct backing freed = {0};
    lock_take();
    struct block *block = blocks_find(device, pointer);
    bool workspace =
        block &&
        (how == RELEASE_WORKSPACE ||
         (block->backing.routed && scopes_at(block->backing.scope)->role == ROLE_WORKSPACE));
    if (block && (!workspace || is_own_workspace(block, thread))) {
        end_use(block, at_exit);
        if (how == RELEASE_ALL || (how != RELEASE_USE && block->backing.routed)) {
            freed = block->backing;
            set_backing(block, (struct backing){0});
        }
        if (!block->backing.present)
            blocks_remove(block);
        if (freed.size >= SCRATCH_LIMIT)
            event_tick();
    }
    lock_drop();
    if (freed.routed)
        give_back(thread, pointer, freed);
    return freed.routed;
}
