// The tables of devices and scopes. Each has a *level*: its bytes in use and held, and their peaks.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"

void levels_start(void);

// Is there room for one more scope on this device?
// Its index, which is the next free one if it is new.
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

// In use on all devices: in all, and as tensors.
uint64_t levels_bytes(void);
uint64_t levels_tensor_bytes(void);

// Every new peak, of the run or of a visit and on any device, gets a higher *epoch* than this.
uint64_t levels_last_epoch(void);

// Both change the scope's level and its device's.
void levels_count(uint32_t scope, int64_t change);
void levels_hold(uint32_t scope, int64_t change);

// Takes what is counted now as the peak, if it is higher.
void levels_check_peak(uint32_t scope);

// Takes it as the peak if it is just as high.
void levels_renew_peak(uint32_t scope);

// Takes what is counted and held now as the peaks of a new visit to a phase.
void levels_begin_visit(uint64_t time);

// The same for those of the run.
void levels_restart(void);
