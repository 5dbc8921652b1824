// Linear probing, as in the block table. That table is too large to scan for each snapshot.
#include "preload/rss/watched.h"

#include "common/os/lock.h"
#include "common/os/os.h"

enum { FIRST_CAPACITY = 128 };

struct watched_table watched_of_tvm, watched_of_host;

static size_t home_of(const struct watched_table *table, const void *pointer) {
    return hash_word(0, (uintptr_t)pointer) & (table->capacity - 1);
}

static struct watched *probe(const struct watched_table *table, const void *pointer) {
    ASSERT_LOCKED();
    size_t at = home_of(table, pointer);
    while (table->entries[at].pointer && table->entries[at].pointer != pointer)
        at = (at + 1) & (table->capacity - 1);
    return &table->entries[at];
}

struct watched *watched_next(const struct watched_table *table, struct watched *entry) {
    for (size_t at = entry ? (size_t)(entry - table->entries) + 1 : 0; at < table->capacity; at++)
        if (table->entries[at].pointer)
            return &table->entries[at];
    return NULL;
}

NOINLINE static bool grow(struct watched_table *table) {
    struct watched_table larger = {.capacity = max_u64(FIRST_CAPACITY, 2 * table->capacity),
                                   .count = table->count};
    larger.entries = os_map(larger.capacity * sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (struct watched *entry = NULL; (entry = watched_next(table, entry));)
        *probe(&larger, entry->pointer) = *entry;
    if (table->entries)
        os_unmap(table->entries, table->capacity * sizeof *table->entries);
    *table = larger;
    return true;
}

bool watched_add(struct watched_table *table, struct watched entry) {
    if (UNLIKELY(2 * table->count >= table->capacity) && !grow(table))
        return false;
    struct watched *place = probe(table, entry.pointer);
    DEBUG_ASSERT(!place->pointer);
    *place = entry;
    table->count++;
    return true;
}

struct watched *watched_find(const struct watched_table *table, const void *pointer) {
    struct watched *entry = table->entries ? probe(table, pointer) : NULL;
    return entry && entry->pointer ? entry : NULL;
}

void watched_remove(struct watched_table *table, struct watched *entry) {
    size_t mask = table->capacity - 1;
    size_t hole = (size_t)(entry - table->entries);
    for (size_t at = (hole + 1) & mask; table->entries[at].pointer; at = (at + 1) & mask) {
        if (((at - home_of(table, table->entries[at].pointer)) & mask) >= ((at - hole) & mask)) {
            table->entries[hole] = table->entries[at];
            hole = at;
        }
    }
    table->entries[hole].pointer = NULL;
    table->count--;
}
