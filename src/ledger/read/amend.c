// The writer has ended, or never writes these fields, so nothing else changes them.
#include "ledger/read/amend.h"

#include "ledger/read/editing.h"

#include <fcntl.h>
#include <string.h>

static bool open_target(struct editing *target, const char *path, uint64_t pid,
                        struct error *error) {
    if (!editing_open(target, path, O_NOFOLLOW, error))
        return false;
    if ((uint64_t)target->ledger->header.pid != pid || !contents_has_lineage(target->ledger))
        return error_set(error, "another file has taken its place");
    return !target->ledger->writer_alive || error_set(error, "its process still runs");
}

void amend_contents(struct ledger_contents *ledger, const struct ledger_ending *ending) {
    struct ledger_header *header = &ledger->header;
    struct ledger_totals *totals = &ledger->totals;
    header->end_time = ending->end_time;
    header->signal = ending->signal;
    header->peak_rss_time = ending->peak_rss_time;
    if (ending->dismissed)
        header->dismissed = true;
    if (ending->has_exited)
        header->exit_status = ending->exit_status;
    if (ending->peak_rss && totals->peak_rss != LEDGER_UNKNOWN) {
        totals->peak_rss = max_u64(totals->peak_rss, ending->peak_rss);
        header->watched = true;
    }
    if (totals->last_rss != LEDGER_UNKNOWN)
        totals->last_rss = ending->last_rss;
}

// A file from an older library may end before the field.
static bool store_header_word(const struct editing *target, size_t field, struct error *error) {
    const struct ledger_header *header = &target->ledger->header;
    return field + sizeof(uint64_t) > header->size ||
           editing_write(target, field, (const char *)header + field, sizeof(uint64_t), error);
}

static bool store_total(const struct editing *target, size_t field, uint64_t value,
                        struct error *error) {
    return value == LEDGER_UNKNOWN ||
           editing_set_word(target, editing_offset_of(target, RECORD_TOTALS, 0) + field, value,
                            error);
}

bool amend_ending(const char *path, uint64_t pid, const struct ledger_ending *ending,
                  struct error *error) {
#define FIELD(name) offsetof(struct ledger_header, name)
    static const size_t fields[] = {FIELD(end_time),  FIELD(signal),      FIELD(peak_rss_time),
                                    FIELD(dismissed), FIELD(exit_status), FIELD(watched)};
#undef FIELD
    OWNED_EDITING target = {0};
    if (!open_target(&target, path, pid, error))
        return false;
    amend_contents(target.ledger, ending);
    const struct ledger_totals *totals = &target.ledger->totals;
    bool stored =
        store_total(&target, offsetof(struct ledger_totals, peak_rss), totals->peak_rss, error) &&
        store_total(&target, offsetof(struct ledger_totals, last_rss), totals->last_rss, error);
    for (size_t i = 0; stored && i < COUNT_OF(fields); i++)
        stored = store_header_word(&target, fields[i], error);
    return stored;
}

bool amend_name_wanted(const char *path, struct error *error) {
    OWNED_EDITING target = {0};
    if (!editing_open(&target, path, 0, error))
        return false;
    if (target.ledger->header.name_wanted == LEDGER_UNKNOWN)
        return error_set(error, "it is from an older tvmem");
    return editing_set_word(&target, offsetof(struct ledger_header, name_wanted), true, error);
}

// The header's `used` changes last, and until then no reader looks at the new bytes.
bool amend_run_record(const char *path, uint64_t pid, const char *json, struct error *error) {
    OWNED_EDITING target = {0};
    if (!open_target(&target, path, pid, error))
        return false;
    size_t count = strlen(json) + 1;
    size_t size = round_up(count, 8);
    size_t at = target.ledger->header.used;
    size_t body = at + sizeof(struct ledger_record);
    if (body + size > LEDGER_MOST_BYTES || count > LEDGER_MOST_RUN_BYTES)
        return error_set(error, "the ledger is full");
    struct ledger_record record = {
        .kind = RECORD_RUN, .size = (uint32_t)size, .item_size = 1, .count = (uint32_t)count};
    uint32_t used = (uint32_t)(body + size);
    return editing_write(&target, at, &record, sizeof record, error) &&
           editing_set_word(&target, used - sizeof(uint64_t), 0, error) && // the padding
           editing_write(&target, body, json, count, error) &&
           editing_write(&target, offsetof(struct ledger_header, used), &used, sizeof used, error);
}
