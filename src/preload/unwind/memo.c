// An open-addressed table that doubles up to a limit, and then starts again empty.
//
// A reader may still be in a table that has been replaced, so no table is ever unmapped. Its pages
// are discarded, and then read as an empty table.
#include "preload/unwind/memo.h"

#include "common/base/hash.h"
#include "common/os/lock.h"
#include "common/os/os.h"

#include <stdatomic.h>

enum { FIRST_CAPACITY = 512, MAX_CAPACITY = 1 << 17 };

struct entry {
    _Atomic uint64_t key, value;
};

struct memo_table {
    atomic_size_t mask;
    struct entry entries[];
};

static size_t bytes_for(size_t capacity) {
    return os_round_up_to_page(sizeof(struct memo_table) + capacity * sizeof(struct entry));
}

// The entry that has the key, or the empty one where it belongs.
static struct entry *probe(struct memo_table *table, uint64_t key) {
    size_t mask = table->mask;
    for (size_t at = hash_word(0, key);; at++) {
        struct entry *entry = &table->entries[at & mask];
        uint64_t found = entry->key;
        if (found == key || !found)
            return entry;
    }
}

bool memo_find(const struct memo *memo, uint64_t key, uint64_t *value) {
    struct memo_table *table = memo->table;
    struct entry *entry = table && key ? probe(table, key) : NULL;
    if (!entry || entry->key != key)
        return false;
    *value = entry->value;
    return entry->key == key; // false if it was cleared meanwhile
}

static void store(struct entry *entry, uint64_t key, uint64_t value) {
    atomic_store_explicit(&entry->value, value, memory_order_release);
    atomic_store_explicit(&entry->key, key, memory_order_release);
}

static bool grow(struct memo *memo) {
    struct memo_table *old = memo->table;
    size_t capacity = old ? old->mask + 1 : 0;
    size_t larger = old ? 2 * capacity : FIRST_CAPACITY;
    struct memo_table *fresh = larger <= MAX_CAPACITY ? os_map(bytes_for(larger)) : NULL;
    if (!fresh)
        return false;
    fresh->mask = larger - 1;
    for (size_t i = 0; i < capacity; i++) {
        const struct entry *entry = &old->entries[i];
        if (entry->key)
            store(probe(fresh, entry->key), entry->key, entry->value);
    }
    memo->table = fresh;
    if (old) {
        // Clear the keys first, so that a reader's second check of the key rejects a zeroed value.
        for (size_t i = 0; i < capacity; i++)
            atomic_store_explicit(&old->entries[i].key, 0, memory_order_release);
        os_discard(old, bytes_for(capacity));
    }
    return true;
}

void memo_keep(struct memo *memo, uint64_t key, uint64_t value) {
    ASSERT_LOCKED();
    if ((!memo->table || 2 * memo->count > memo->table->mask) && !grow(memo))
        memo_clear(memo);
    if (!memo->table || !key)
        return;
    struct entry *entry = probe(memo->table, key);
    memo->count += !entry->key;
    store(entry, key, value);
}

void memo_clear(struct memo *memo) {
    ASSERT_LOCKED();
    struct memo_table *table = memo->table;
    for (size_t i = 0; memo->count && i <= table->mask; i++)
        atomic_store_explicit(&table->entries[i].key, 0, memory_order_release);
    memo->count = 0;
}
