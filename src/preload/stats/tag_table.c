// Tags are only ever added, so a search needs no lock.
#include "preload/stats/tag_table.h"

#include "common/base/escape.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "ledger/write/writer.h"

#include <stdatomic.h>
#include <string.h>

// The hashes have their own array, so that a search reads little else. Tag n is at index n - 1.
static struct table {
    uint64_t hashes[LEDGER_TAGS];
    uint32_t parents[LEDGER_TAGS];
    struct ledger_tag tags[LEDGER_TAGS];
} * table;
static atomic_uint count;
static unsigned stored; // how many are in the ledger
static bool has_ledger;
static atomic_bool has_refused;

static void store_new_tags(void) {
    ASSERT_LOCKED();
    if (!has_ledger)
        return;
    while (stored < count &&
           ledger_append(RECORD_TAG, &table->tags[stored], sizeof *table->tags, 1))
        stored++;
    if (has_refused)
        log_note("a tag had no room, so its memory counts with the enclosing one: a process keeps "
                 "%d tags, of %d bytes with those that enclose them",
                 LEDGER_TAGS, LEDGER_TAG_BYTES - 1);
}

void tag_table_store(void) {
    has_ledger = true;
    store_new_tags();
}

uint32_t tag_table_parent(uint32_t tag) {
    return table->parents[tag - 1];
}

// Writes "parent/name", cutting a name that is too long. False if none of the name fits.
static bool make_path(struct ledger_tag *tag, uint32_t parent, const char *name) {
    size_t length = parent ? strlen(table->tags[parent - 1].path) + strlen("/") : 0;
    if (length >= sizeof tag->path)
        return false;
    if (parent) {
        memcpy(tag->path, table->tags[parent - 1].path, length);
        tag->path[length - 1] = '/';
    }
    escape_text(tag->path + length, sizeof tag->path - length, name, true);
    return tag->path[length] != '\0';
}

static uint32_t find(uint32_t parent, const struct ledger_tag *tag, uint64_t hash) {
    for (uint32_t i = 0, end = count; i < end; i++)
        if (table->hashes[i] == hash && table->parents[i] == parent &&
            strcmp(table->tags[i].path, tag->path) == 0)
            return i + 1;
    return 0;
}

static uint32_t add(uint32_t parent, const struct ledger_tag *tag, uint64_t hash) {
    if (!table)
        table = os_map(sizeof *table);
    if (!table || count == LEDGER_TAGS)
        return 0;
    table->hashes[count] = hash;
    table->parents[count] = parent;
    table->tags[count] = *tag;
    return ++count;
}

uint32_t tag_table_child(uint32_t parent, const char *name) {
    struct ledger_tag tag = {0};
    bool fits = make_path(&tag, parent, name);
    uint64_t hash = hash_bytes(parent, tag.path, strlen(tag.path));
    uint32_t number = fits ? find(parent, &tag, hash) : 0;
    bool is_hopeless = has_refused && (!fits || count == LEDGER_TAGS);
    if (number || is_hopeless || lock_reentered())
        return number;
    lock_take();
    number = fits ? find(parent, &tag, hash) : 0;
    if (fits && !number)
        number = add(parent, &tag, hash);
    has_refused |= !number;
    store_new_tags();
    lock_drop();
    return number;
}
