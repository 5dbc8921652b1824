// An open-addressed index over the ledger's records. It lives in private memory.
#include "ledger/intern.h"

#include "base/hash.h"
#include "ledger/writer.h"
#include "os/os.h"

enum { FIRST_CAPACITY = 2048, LONGEST_TEXT = 4095 };

struct slot {
    uint32_t hash;
    ledger_ref ref;
};

static struct slot *slots;
static size_t capacity, count;
static bool closed;

static bool grow(void) {
    size_t larger = capacity ? capacity * 2 : FIRST_CAPACITY;
    struct slot *fresh = os_map(larger * sizeof *fresh);
    if (!fresh)
        return false;
    for (size_t i = 0; i < capacity; i++) {
        if (!slots[i].ref)
            continue;
        size_t at = slots[i].hash & (larger - 1);
        while (fresh[at].ref)
            at = (at + 1) & (larger - 1);
        fresh[at] = slots[i];
    }
    if (slots)
        os_unmap(slots, capacity * sizeof *slots);
    slots = fresh;
    capacity = larger;
    return true;
}

ledger_ref intern_record(enum ledger_kind kind, const void *key, size_t key_size, size_t size) {
    bool add = !closed && (LIKELY(count * 2 < capacity) || grow());
    if (!slots)
        return 0;
    uint32_t hash = (uint32_t)hash_bytes(kind, key, key_size);
    size_t at = hash & (capacity - 1);
    for (; slots[at].ref; at = (at + 1) & (capacity - 1)) {
        const struct ledger_record *record = ledger_record_at(ledger, slots[at].ref);
        if (slots[at].hash == hash && record->kind == kind && record->size == size &&
            memcmp(record + 1, key, key_size) == 0)
            return slots[at].ref;
    }
    ledger_ref ref = add ? ledger_append(kind, key, key_size, size) : 0;
    slots[at] = (struct slot){hash, ref};
    count += ref != 0;
    return ref;
}

void intern_close(void) {
    closed = true;
}

ledger_ref intern_text(const char *text, size_t length) {
    length = strnlen(text, min_u64(length, LONGEST_TEXT));
    return intern_record(RECORD_TEXT, text, length, length + 1);
}
