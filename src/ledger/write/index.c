// A hash table with open addressing, at most half full. Records are never removed.
#include "ledger/write/index.h"

#include "common/os/lock.h"
#include "common/os/os.h"

enum { FIRST_CAPACITY = 1024 };

struct index_slot {
    uint32_t hash;
    ledger_ref ref; // 0 if the slot is empty
};

ledger_ref index_find(const struct ledger_index *index, uint64_t hash,
                      bool (*matches)(ledger_ref, const void *wanted), const void *wanted) {
    ASSERT_LOCKED();
    if (!index->slots)
        return 0;
    size_t mask = index->capacity - 1;
    for (size_t at = hash & mask; index->slots[at].ref; at = (at + 1) & mask) {
        const struct index_slot *slot = &index->slots[at];
        if (slot->hash == (uint32_t)hash && matches(slot->ref, wanted))
            return slot->ref;
    }
    return 0;
}

void index_add(struct ledger_index *index, uint64_t hash, ledger_ref ref) {
    ASSERT_LOCKED();
    DEBUG_ASSERT(ref && index->count * 2 < index->capacity);
    size_t mask = index->capacity - 1;
    size_t at = hash & mask;
    while (index->slots[at].ref)
        at = (at + 1) & mask;
    index->slots[at] = (struct index_slot){.hash = (uint32_t)hash, .ref = ref};
    index->count++;
}

bool index_make_room(struct ledger_index *index) {
    if (index->count * 2 < index->capacity)
        return true;
    struct ledger_index larger = {.capacity = max_u64(FIRST_CAPACITY, index->capacity * 2)};
    larger.slots = os_map(larger.capacity * sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t at = 0; at < index->capacity; at++)
        if (index->slots[at].ref)
            index_add(&larger, index->slots[at].hash, index->slots[at].ref);
    if (index->slots)
        os_unmap(index->slots, index->capacity * sizeof *index->slots);
    *index = larger;
    return true;
}

void index_each(const struct ledger_index *index, void (*visit)(ledger_ref, void *context),
                void *context) {
    ASSERT_LOCKED();
    for (size_t at = 0; at < index->capacity; at++)
        if (index->slots[at].ref)
            visit(index->slots[at].ref, context);
}
