// The list of scopes only grows, so readers need no lock.
#include "preload/state/scopes.h"

#include "common/base/log.h"
#include "common/os/lock.h"
#include "common/os/spare_stack.h"
#include "ledger/write/writer.h"
#include "preload/alloc/room.h"
#include "preload/state/settings.h"
#include "preload/stats/events.h"
#include "preload/stats/stats.h"

#include <stdio.h>
#include <string.h>

static struct scope scopes[LEDGER_SCOPES];
static atomic_uint scope_count;
static struct heap heaps[SCOPES_MAX_HEAPS];
static unsigned heap_count;
static atomic_uint changes_seen;
static bool warned_full;

bool scopes_is_global(const char *mem_scope) {
    return !mem_scope || !*mem_scope || strcmp(mem_scope, "global") == 0;
}

static const char *unless_global(const char *mem_scope) {
    return scopes_is_global(mem_scope) ? NULL : mem_scope;
}

struct scope *scopes_find(struct device device, enum ledger_role role, const char *mem_scope) {
    mem_scope = unless_global(mem_scope);
    for (struct scope *scope = scopes, *end = scopes + scope_count; scope < end; scope++)
        if (scope->role == role && device_equal(scope->device, device) &&
            (mem_scope ? strncmp(scope->mem_scope, mem_scope, sizeof scope->mem_scope - 1) == 0
                       : !scope->mem_scope[0]))
            return scope;
    return NULL;
}

static void give_heap(struct scope *scope) {
    enum allocator_kind kind =
        scope->role == ROLE_WORKSPACE ? settings()->workspace : settings()->data;
    if (scope->device.type != DEVICE_CPU || scope->mem_scope[0] || kind == ALLOCATOR_TVM)
        return;
    if (heap_count == SCOPES_MAX_HEAPS || !heap_create(&heaps[heap_count], kind)) {
        if (!room_shortage())
            log_warn("no room for an arena on cpu:%d; TVM allocates there, and tvmem only records",
                     scope->device.id);
        return;
    }
    scope->heap_index = (uint8_t)heap_count++;
    scope->heap = &heaps[scope->heap_index];
    stats_mark_routed(scope->index, scope->heap->arena.index);
}

struct wanted {
    struct device device;
    enum ledger_role role;
    const char *mem_scope;
};

static void create(void *argument) {
    const struct wanted *wanted = argument;
    const char *name = unless_global(wanted->mem_scope);
    if (!stats_have_room(wanted->device)) {
        log_warn("there are too many devices or scopes; further ones are not recorded");
        ledger_withhold_data_hooks();
        warned_full = true;
        return;
    }
    uint32_t index = stats_add_scope(wanted->device, wanted->role, name ? name : "global");
    struct scope *scope = &scopes[index];
    *scope =
        (struct scope){.index = (uint8_t)index, .device = wanted->device, .role = wanted->role};
    snprintf(scope->mem_scope, sizeof scope->mem_scope, "%s", name ? name : "");
    give_heap(scope);
    if (settings()->limit && scope->device.type != DEVICE_CPU)
        log_warn("the limit is on the CPU alone, and this program also uses another device; "
                 "'tvmem check --max-held' judges each");
    scope_count++;
}

struct scope *scopes_add(struct device device, enum ledger_role role, const char *mem_scope) {
    lock_take();
    if (!scopes_find(device, role, mem_scope) && (!warned_full || stats_have_room(device)))
        spare_stack_run(create,
                        &(struct wanted){.device = device, .role = role, .mem_scope = mem_scope});
    lock_drop();
    return scopes_find(device, role, mem_scope);
}

struct scope *scopes_at(unsigned index) {
    DEBUG_ASSERT(index < scope_count);
    return &scopes[index];
}

unsigned scopes_count(void) {
    return scope_count;
}

void scopes_forget_peaks(enum ledger_role role) {
    for (struct scope *scope = scopes, *end = scopes + scope_count; scope < end; scope++)
        if (scope->heap && scope->role == role)
            heap_forget_peak(scope->heap);
}

bool scopes_held_changed(void) {
    return pages_changes() != changes_seen;
}

NOINLINE static void update_held(bool rising) {
    for (struct scope *scope = scopes, *end = scopes + scope_count; scope < end; scope++) {
        size_t held = scope->heap ? heap_held(scope->heap) : 0;
        if (rising ? held > scope->heap_held : held < scope->heap_held) {
            event_hold(scope->index, (int64_t)(held - scope->heap_held));
            scope->heap_held = held;
        }
    }
}

void scopes_update_held(void) {
    ASSERT_LOCKED();
    if (LIKELY(!scopes_held_changed()))
        return;
    atomic_store_explicit(&changes_seen, pages_changes(), memory_order_relaxed);
    update_held(false); // decreases first, or the total could pass through a false peak
    update_held(true);
}
