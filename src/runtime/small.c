// Memory is taken before the tab is entered, and given back after, since a heap may take the lock.
#include "runtime/small.h"

#include "capture/python.h"
#include "os/lock.h"
#include "runtime/place.h"
#include "runtime/settings.h"
#include "runtime/supply.h"
#include "stats/events.h"
#include "stats/site_key.h"

// Where a lease was refused, so many tensors go straight to the router: something is rising.
enum { SKIPPED_AFTER_REFUSAL = 16 };

// The clock is read for one in so many.
enum { TENSORS_PER_TICK = 64 };

static void give_back(struct thread *thread, const struct habit *habit, void *pointer) {
    supply_free(thread, pointer, habits_backing(habit));
    if (UNLIKELY(scopes_held_changed()))
        thread_check_in(thread);
}

NOINLINE static bool extend_and_put(struct thread *thread, const struct habit *habit,
                                    void *pointer) {
    lock_take();
    bool extended = tab_extend(&thread->tab, habit, thread->id);
    lock_drop();
    if (extended && tab_put(&thread->tab, habit, pointer))
        return true;
    thread->small.skipped = SKIPPED_AFTER_REFUSAL;
    give_back(thread, habit, pointer);
    return false;
}

static const struct habit *find_habit(struct thread *thread, const struct tensor_ask *ask,
                                      const struct walk_origin *origin) {
    if ((unsigned)ask->dimensions > LEDGER_DIMENSIONS)
        return NULL;
    uint32_t digest = habits_digest(ask);
    if (!habits_may_have(&thread->tab.habits, digest))
        return NULL;
    struct ledger_site_key key =
        place_site_key(thread, thread->small.scope, place_native_stack(thread, origin));
    return habits_find(&thread->tab.habits, digest, ask, &key);
}

void *small_try_alloc(const struct tensor_ask *ask, const struct walk_origin *origin) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || ask->device.type != DEVICE_CPU || thread->request || lock_reentered()))
        return NULL;
    if (UNLIKELY(thread->small.skipped)) {
        thread->small.skipped--;
        return NULL;
    }
    const struct habit *habit = find_habit(thread, ask, origin);
    void *pointer =
        habit ? supply_try_alloc(thread, habit->scope, habit->block.bytes, habit->alignment) : NULL;
    if (!pointer ||
        !(LIKELY(tab_put(&thread->tab, habit, pointer)) || extend_and_put(thread, habit, pointer)))
        return NULL;
    if (UNLIKELY(scopes_held_changed() ||
                 (++thread->small.made % TENSORS_PER_TICK == 0 && event_tick_due())))
        thread_check_in(thread);
    return pointer;
}

// A block that a kernel may have got, or that Python's exit frees, has more to be recorded.
bool small_try_free(struct device device, void *pointer) {
    struct thread *thread = thread_current;
    if (!thread || device.type != DEVICE_CPU || thread->stamps.count || lock_reentered() ||
        python_exiting())
        return false;
    const struct habit *habit = tab_take(&thread->tab, pointer);
    if (habit)
        give_back(thread, habit, pointer);
    return habit != NULL;
}

// All leases are against one scope. A limit counts each block as it comes.
static bool may_be_habit(const struct request *request, const struct block *block) {
    return request->ask.api && request->ask.role == ROLE_TENSOR && request->ask.device.id == 0 &&
           block->backing.routed && block->backing.size == request->block.bytes &&
           request->block.bytes <= SMALL_LIMIT && request->block.dimensions >= 0 &&
           !site_key_is_overflow(&block->site->key) && !settings()->limit;
}

void small_learn(const struct request *request, const struct block *block) {
    if (!may_be_habit(request, block))
        return;
    request->thread->small.scope = request->scope;
    habits_learn(&request->thread->tab.habits,
                 &(struct habit){.api = request->ask.api,
                                 .scope = request->scope,
                                 .site = block->site,
                                 .alignment = (size_t)1 << block->backing.alignment_log,
                                 .block = request->block});
}
