// Owns the ledger's scopes and devices.
#include "preload/stats/internal/levels.h"

#include "common/os/lock.h"
#include "ledger/format/visit.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/totals.h"

#include <stdio.h>

static ledger_ref scope_table, device_table;
static uint32_t scope_count, device_count;
static uint64_t last_epoch;

struct ledger_scope *levels_scope(uint32_t scope) {
    ASSERT_LOCKED();
    DEBUG_ASSERT(scope < scope_count);
    return (struct ledger_scope *)ledger_items(scope_table) + min_u64(scope, LEDGER_SCOPES - 1);
}

struct ledger_device *levels_device(uint32_t index) {
    return (struct ledger_device *)ledger_items(device_table) + index % LEDGER_DEVICES;
}

uint32_t levels_device_index(uint32_t scope) {
    return levels_scope(scope)->device % LEDGER_DEVICES;
}

struct ledger_device *levels_device_of(uint32_t scope) {
    return levels_device(levels_device_index(scope));
}

uint32_t levels_scope_count(void) {
    return scope_count;
}

uint32_t levels_device_count(void) {
    return device_count;
}

// stats_start explains the order.
void levels_start(void) {
    scope_table = ledger_append_table(RECORD_SCOPE, sizeof(struct ledger_scope), LEDGER_SCOPES);
    device_table = ledger_append_table(RECORD_DEVICE, sizeof(struct ledger_device), LEDGER_DEVICES);
    levels_device(LEDGER_CPU)->type = DEVICE_CPU;
    ledger_set_count(device_table, ++device_count);
}

uint32_t levels_find_device(struct device device) {
    if (device.type == DEVICE_CPU)
        return LEDGER_CPU;
    uint32_t index = 0;
    while (index < device_count &&
           (levels_device(index)->type != device.type || levels_device(index)->id != device.id))
        index++;
    return index;
}

bool levels_have_room(struct device device) {
    return scope_count < LEDGER_SCOPES && levels_find_device(device) < LEDGER_DEVICES;
}

uint32_t levels_add_scope(struct device device, enum ledger_role role, const char *mem_scope) {
    DEBUG_ASSERT(levels_have_room(device));
    uint32_t device_index = levels_find_device(device) % LEDGER_DEVICES;
    if (device_index == device_count) {
        *levels_device(device_index) = (struct ledger_device){.type = device.type, .id = device.id};
        ledger_set_count(device_table, ++device_count);
    }
    uint32_t index = scope_count;
    struct ledger_scope *scope = (struct ledger_scope *)ledger_items(scope_table) + index;
    *scope = (struct ledger_scope){.device_type = device.type,
                                   .device_id = device.id,
                                   .device = device_index,
                                   .role = role,
                                   .resident_idle = LEDGER_UNKNOWN};
    snprintf(scope->mem_scope, sizeof scope->mem_scope, "%s", mem_scope);
    ledger_set_count(scope_table, ++scope_count);
    return index;
}

const struct ledger_level *levels_cpu(void) {
    return &levels_device(LEDGER_CPU)->level;
}

uint64_t levels_bytes(void) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < device_count; i++)
        bytes += levels_device(i)->level.counted;
    return bytes;
}

uint64_t levels_tensor_bytes(void) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < scope_count; i++)
        bytes += levels_scope(i)->role == ROLE_TENSOR ? levels_scope(i)->level.counted : 0;
    return bytes;
}

uint64_t levels_last_epoch(void) {
    return last_epoch;
}

void levels_count(uint32_t scope, int64_t change) {
    struct ledger_level *own = &levels_scope(scope)->level;
    struct ledger_level *device = &levels_device_of(scope)->level;
    own->counted += (uint64_t)change;
    device->counted += (uint64_t)change;
    DEBUG_ASSERT((int64_t)own->counted >= 0 && own->counted <= device->counted);
}

static void hold(struct ledger_level *level, struct ledger_level_visit *visit, int64_t change) {
    level->held += (uint64_t)change;
    level->peak_held = max_u64(level->peak_held, level->held);
    visit->peak_held = max_u64(visit->peak_held, level->held);
    DEBUG_ASSERT((int64_t)level->held >= 0);
}

void levels_hold(uint32_t scope, int64_t change) {
    hold(&levels_scope(scope)->level, &levels_scope(scope)->visit, change);
    hold(&levels_device_of(scope)->level, &levels_device_of(scope)->visit, change);
}

static void mark_peak(struct ledger_device *device, uint64_t time) {
    device->level.peak = device->level.counted;
    device->held_at_peak = device->level.held;
    device->peak_time = time;
    ledger_keep_order();
    device->epoch = ++last_epoch;
}

// A visit's peak is never above the run's, so most calls need compare only with the visit's.
void levels_check_peak(uint32_t index) {
    struct ledger_scope *scope = levels_scope(index);
    struct ledger_device *device = levels_device_of(index);
    if (scope->level.counted > scope->visit.peak) {
        scope->visit.peak = scope->level.counted;
        scope->level.peak = max_u64(scope->level.peak, scope->level.counted);
    }
    if (device->level.counted <= device->visit.peak)
        return;
    device->visit.peak = device->level.counted;
    device->visit.peak_time = totals_time();
    ledger_keep_order();
    device->visit.epoch = ++last_epoch;
    if (device->level.counted > device->level.peak)
        mark_peak(device, device->visit.peak_time);
}

void levels_renew_peak(uint32_t scope) {
    struct ledger_device *device = levels_device_of(scope);
    if (device->level.counted != device->visit.peak)
        return;
    device->visit.peak_time = totals_time();
    ledger_keep_order();
    device->visit.epoch = ++last_epoch;
    if (device->level.counted == device->level.peak)
        mark_peak(device, device->visit.peak_time);
}

void levels_begin_visit(uint64_t time) {
    for (uint32_t i = 0; i < scope_count; i++)
        levels_scope(i)->visit = visit_begin_level(&levels_scope(i)->level, 0, 0);
    for (uint32_t i = 0; i < device_count; i++)
        levels_device(i)->visit = visit_begin_level(&levels_device(i)->level, time, ++last_epoch);
}

void levels_restart(void) {
    for (uint32_t i = 0; i < scope_count; i++) {
        struct ledger_level *level = &levels_scope(i)->level;
        levels_scope(i)->resident_idle = LEDGER_UNKNOWN;
        levels_scope(i)->retries = levels_scope(i)->max_emptied = 0;
        level->peak = level->counted;
        level->peak_held = level->held;
    }
    for (uint32_t i = 0; i < device_count; i++) {
        mark_peak(levels_device(i), 0);
        levels_device(i)->level.peak_held = levels_device(i)->level.held;
    }
}
