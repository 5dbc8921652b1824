// The tables of devices and scopes. Each has a *level*: its bytes in use and held, and their peaks.
#pragma once

#include "base/device.h"
#include "ledger/format.h"

void levels_start(void);

// Is there room for one more scope on this device?
bool levels_have_room(struct device device);

// Returns the new scope's index. There must be room.
uint32_t levels_add_scope(struct device device, enum ledger_role role, const char *mem_scope);

struct ledger_scope *levels_scope(uint32_t scope);
const struct ledger_level *levels_cpu(void);

// In use as tensors, on all devices.
uint64_t levels_tensor_bytes(void);

// How many peaks the scope's device has reached.
uint64_t levels_epoch(uint32_t scope);
uint64_t levels_device_epoch(uint32_t device);

// Both change the scope's level and its device's.
void levels_count(uint32_t scope, int64_t change);
void levels_hold(uint32_t scope, int64_t change);

// Takes what is counted now as the peak, if it is higher.
void levels_check_peak(uint32_t scope);

// Takes what is counted and held now as the peaks, whatever they were.
void levels_restart(void);
