// Bytes count from before they are allocated, so that two threads cannot both take the last room.
#include "preload/track/limit.h"

#include "preload/state/settings.h"

#include <stdatomic.h>

static _Atomic uint64_t taken;

bool limit_applies(struct device device, enum ledger_role role) {
    return settings()->limit && device.type == DEVICE_CPU && role != ROLE_WORKSPACE;
}

bool limit_take(uint64_t bytes) {
    uint64_t before = taken;
    while (bytes <= excess(settings()->limit, before))
        if (atomic_compare_exchange_weak(&taken, &before, before + bytes))
            return true;
    return false;
}

void limit_give_back(uint64_t bytes) {
    taken -= bytes;
}
