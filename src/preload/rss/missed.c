// A small array, whose slots are claimed one by one.
#include "preload/rss/missed.h"

#include <stdatomic.h>

enum { SLOTS = 256, EMPTY = 0, CLAIMED = 1 };

static struct {
    atomic_uintptr_t address;
    uint64_t size;
} slots[SLOTS];
static atomic_bool any;

void missed_add(uintptr_t address, uint64_t size) {
    for (size_t i = 0; i < SLOTS; i++) {
        if (slots[i].address != EMPTY ||
            !atomic_compare_exchange_strong(&slots[i].address, &(uintptr_t){EMPTY}, CLAIMED))
            continue;
        slots[i].size = size;
        slots[i].address = address;
        any = true;
        return;
    }
}

void missed_take_all(void (*release)(uintptr_t address, uint64_t size)) {
    if (LIKELY(!any))
        return;
    any = false;
    for (size_t i = 0; i < SLOTS; i++) {
        uintptr_t address = slots[i].address;
        if (address > CLAIMED) {
            release(address, slots[i].size);
            slots[i].address = EMPTY;
        }
    }
}
