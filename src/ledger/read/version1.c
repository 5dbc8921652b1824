// Reads version 1, which has its tables in a header of fixed size, and no item size in its records.
// Its references are kept as they are. A struct that is a prefix of today's is copied as bytes.
#include "ledger/read/version1.h"

#include "ledger/read/validity.h"

#include <stdio.h>
#include <string.h>

enum { WARNINGS = 16, DEVICES = 32, SCOPES = 96, SAMPLES = 512 };
enum { MODULE_BYTES = 56, FRAME_BYTES = 16, THREAD_BYTES = 32, KEY_BYTES = 20 };
enum { COUNTERS_BYTES = 312, DEVICE_BYTES = 64, SCOPE_BYTES = 88, SAMPLE_BYTES = 72 };

// A short warning grows many times larger when it is migrated, so their number is capped. No real
// run comes near the cap.
enum { MAX_LATER_WARNINGS = 65536 };

struct old_site {
    char key[KEY_BYTES];
    uint32_t reserved, inherited, unused;
    char counters[COUNTERS_BYTES];
};

struct old_scope {
    char scope[SCOPE_BYTES];
    struct old_site overflow;
};

struct old_warning {
    uint32_t ready, printed;
    char text[376];
};

struct old_header {
    char magic[8];
    uint32_t version, used;
    int32_t pid, parent_pid;
    uint64_t start_ticks;
    uint32_t finished, forked, hooks, frames;
    char allocator[16], workspace_allocator[16];
    uint64_t limit;
    uint32_t in_flight, in_flight_scope;
    uint64_t in_flight_bytes, allocations, kernels, peak_rss;
    uint32_t device_count, scope_count, sample_count, warning_count, command_size, site_count;
    char command[4096];
    struct old_warning warnings[WARNINGS];
    char devices[DEVICES][DEVICE_BYTES];
    struct old_scope scopes[SCOPES];
    char samples[SAMPLES][SAMPLE_BYTES];
};

struct old_record {
    uint32_t kind, size; // the next record starts at a multiple of 8
};

_Static_assert(sizeof(struct old_site) == 344 && sizeof(struct old_header) == 90776,
               "version 1 does not change");

// Every field of the new items reads as unknown, until it is filled in.
static void *add_unknown(struct ledger_contents *ledger, enum ledger_kind kind, ledger_ref ref,
                         size_t count) {
    void *items = contents_add(ledger, kind, ref, count);
    return items ? memset(items, (uint8_t)LEDGER_UNKNOWN, count * contents_item_size(kind)) : NULL;
}

static bool add_items(struct ledger_contents *ledger, enum ledger_kind kind, ledger_ref ref,
                      const void *old, size_t old_size, size_t count) {
    char *items = add_unknown(ledger, kind, ref, count);
    for (size_t i = 0; items && i < count; i++)
        memcpy(items + i * contents_item_size(kind), (const char *)old + i * old_size, old_size);
    return items != NULL;
}

static bool add_site(struct ledger_contents *ledger, ledger_ref ref, const struct old_site *old) {
    struct ledger_site *site = add_unknown(ledger, RECORD_SITE, ref, 1);
    if (!site)
        return false;
    site->key_size = KEY_BYTES;
    site->inherited = old->inherited != 0;
    site->key = (struct ledger_site_key){0};
    memcpy(&site->key, old->key, sizeof old->key);
    memcpy((char *)site + offsetof(struct ledger_site, small_allocations), old->counters,
           sizeof old->counters);
    return true;
}

static bool add_warning(struct ledger_contents *ledger, ledger_ref ref, const char *text,
                        size_t max, bool printed) {
    struct ledger_warning *warning = add_unknown(ledger, RECORD_WARNING, ref, 1);
    if (!warning)
        return false;
    warning->printed = printed;
    snprintf(warning->text, sizeof warning->text, "%.*s", (int)max, text);
    return true;
}

static void copy_process(const struct old_header *old, struct ledger_header *header) {
    memset(header, (uint8_t)LEDGER_UNKNOWN, sizeof *header);
    memcpy(header->magic, old->magic, sizeof old->magic);
    header->version = old->version;
    header->used = old->used;
    header->size = sizeof *old;
    header->command_size = old->command_size;
    header->pid = old->pid;
    header->parent_pid = old->parent_pid;
    header->start_ticks = old->start_ticks;
    header->finished = old->finished;
    header->forked = old->forked;
    header->hooks = old->hooks;
    header->frames = old->frames;
    memcpy(header->allocator, old->allocator, sizeof old->allocator);
    memcpy(header->workspace_allocator, old->workspace_allocator, sizeof old->workspace_allocator);
    header->limit = old->limit;
    memcpy(header->command, old->command, sizeof old->command);
}

static bool add_tables(const struct old_header *old, struct ledger_contents *ledger) {
    struct ledger_totals *totals = add_unknown(ledger, RECORD_TOTALS, 0, 1);
    if (!totals)
        return false;
    totals->in_flight = old->in_flight;
    totals->in_flight_scope = old->in_flight_scope;
    totals->in_flight_bytes = old->in_flight_bytes;
    totals->allocations = old->allocations;
    totals->peak_rss = old->peak_rss;
    for (size_t i = 0; i < old->warning_count; i++) {
        const struct old_warning *warning = &old->warnings[i];
        if (warning->ready &&
            !add_warning(ledger, 0, warning->text, sizeof warning->text, warning->printed))
            return false;
    }
    for (size_t i = 0; i < old->scope_count; i++)
        if (!add_items(ledger, RECORD_SCOPE, 0, old->scopes[i].scope, SCOPE_BYTES, 1) ||
            !add_site(ledger, 0, &old->scopes[i].overflow))
            return false;
    return add_items(ledger, RECORD_DEVICE, 0, old->devices, DEVICE_BYTES, old->device_count) &&
           add_items(ledger, RECORD_SAMPLE, 0, old->samples, SAMPLE_BYTES, old->sample_count);
}

// 0 if the record is of no kind or size that version 1 has.
static size_t item_size_of(const struct old_record *record) {
    switch (record->kind) {
    case RECORD_TEXT:
        return sizeof(char);
    case RECORD_MODULE:
        return record->size == MODULE_BYTES ? MODULE_BYTES : 0;
    case RECORD_STACK:
        return record->size % FRAME_BYTES == 0 ? FRAME_BYTES : 0;
    case RECORD_THREAD:
        return record->size == THREAD_BYTES ? THREAD_BYTES : 0;
    case RECORD_SITE:
        return record->size == sizeof(struct old_site) ? sizeof(struct old_site) : 0;
    default:
        return 0;
    }
}

// A warning for which the header had no room is a text: NUL, then P if it was printed or N if not.
static bool is_warning(const struct old_record *record, const char *body) {
    return record->kind == RECORD_TEXT && record->size > 2 && body[0] == '\0' &&
           (body[1] == 'P' || body[1] == 'N');
}

static bool add_record(const struct old_record *record, size_t item_size, ledger_ref ref,
                       struct ledger_contents *ledger) {
    const char *body = (const char *)(record + 1);
    if (record->kind == RECORD_SITE)
        return add_site(ledger, ref, (const struct old_site *)body);
    if (is_warning(record, body))
        return add_warning(ledger, ref, body + 2, record->size - 2, body[1] == 'P');
    return add_items(ledger, record->kind, ref, body, item_size, record->size / item_size);
}

bool version1_read(const char *file, size_t size, struct ledger_contents *ledger,
                   struct error *error) {
    const struct old_header *old = (const struct old_header *)file;
    if (size < sizeof *old || old->device_count > DEVICES || old->scope_count > SCOPES ||
        old->sample_count > SAMPLES || old->warning_count > WARNINGS)
        return validity_bad_header(error);
    copy_process(old, &ledger->header);
    if (!add_tables(old, ledger))
        return error_set(error, "out of memory");
    size_t warnings = 0;
    for (size_t at = sizeof *old; at < size;) {
        const struct old_record *record = (const struct old_record *)(file + at);
        size_t end = at + sizeof *record + round_up(record->size, 8);
        size_t item_size = item_size_of(record);
        if (end > size || !item_size)
            return validity_bad_record(error, (ledger_ref)at);
        warnings += is_warning(record, (const char *)(record + 1));
        if (warnings > MAX_LATER_WARNINGS)
            return error_set(error, "the ledger is corrupt: it has too many warnings");
        if (!add_record(record, item_size, (ledger_ref)at, ledger))
            return error_set(error, "out of memory");
        at = end;
    }
    return true;
}
