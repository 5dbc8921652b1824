// The writer has ended, so nothing else changes the file.
#include "ledger/amend.h"

#include "ledger/editing.h"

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

static bool set_total(const struct editing *target, size_t field, uint64_t value,
                      struct error *error) {
    return editing_set_word(target, editing_offset_of(target, RECORD_TOTALS, 0) + field, value,
                            error);
}

static bool raise_peak_rss(const struct editing *target, uint64_t seen, struct error *error) {
    uint64_t recorded = target->ledger->totals.peak_rss;
    if (!seen || recorded == LEDGER_UNKNOWN)
        return true;
    return set_total(target, offsetof(struct ledger_totals, peak_rss), max_u64(recorded, seen),
                     error) &&
           editing_set_word(target, offsetof(struct ledger_header, watched), true, error);
}

bool amend_ending(const char *path, uint64_t pid, const struct ledger_ending *ending,
                  struct error *error) {
    OWNED_EDITING target = {0};
    return open_target(&target, path, pid, error) &&
           editing_set_word(&target, offsetof(struct ledger_header, end_time), ending->end_time,
                            error) &&
           editing_set_word(&target, offsetof(struct ledger_header, signal), ending->signal,
                            error) &&
           raise_peak_rss(&target, ending->peak_rss, error) &&
           (target.ledger->totals.last_rss == LEDGER_UNKNOWN ||
            set_total(&target, offsetof(struct ledger_totals, last_rss), ending->last_rss, error));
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
