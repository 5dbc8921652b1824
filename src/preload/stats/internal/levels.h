// The tables of devices and scopes. Each has a *level*: its bytes in use and held, and their peaks.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"

void levels_start(void);

// The device's index, or the next free index if it is new.
uint32_t levels_find_device(struct device device);

bool levels_have_room(struct device device);

// Returns the new scope's index. There must be room.
uint32_t levels_add_scope(struct device device, enum ledger_role role, const char *mem_scope);

struct ledger_scope *levels_scope(uint32_t scope);
struct ledger_device *levels_device(uint32_t device);
uint32_t levels_device_index(uint32_t scope);
struct ledger_device *levels_device_of(uint32_t scope);
const struct ledger_level *levels_cpu(void);

uint32_t levels_scope_count(void);
uint32_t levels_device_count(void);

// The bytes in use on all devices: in total, and in tensors alone.
uint64_t levels_bytes(void);
uint64_t levels_tensor_bytes(void);

// An *epoch* numbers a peak (see site_table.c). Every later peak gets a higher one than this, on
// any device, and whether it is a peak of the run or of a visit to a phase.
uint64_t levels_last_epoch(void);

// Both change the scope's level and its device's.
void levels_count(uint32_t scope, int64_t change);
void levels_hold(uint32_t scope, int64_t change);

// Makes the present bytes the peak, if they are higher.
void levels_check_peak(uint32_t scope);

// Moves the peak to the present moment, if the present bytes equal it.
void levels_renew_peak(uint32_t scope);

// Resets the peaks of the visit to a phase to the present levels.
void levels_begin_visit(uint64_t time);

// Resets the peaks of the run likewise, in a forked child.
void levels_restart(void);
