// Writes through the descriptor that it has checked, never through a mapping: a full disk is then
// an error and no SIGBUS.
#include "ledger/amend.h"

#include "ledger/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct target {
    FILE *stream;
    struct ledger_contents *ledger;
};

static void close_target(struct target *target) {
    contents_free(target->ledger);
    if (target->stream)
        fclose(target->stream);
}

static bool open_target(struct target *target, const char *path, uint64_t pid,
                        struct error *error) {
    target->stream = ledger_open_regular(path, O_RDWR | O_NOFOLLOW, error);
    target->ledger = target->stream ? ledger_read(target->stream, error) : NULL;
    if (!target->ledger)
        return false;
    if ((uint64_t)target->ledger->header.pid != pid || !contents_has_lineage(target->ledger))
        return error_set(error, "another file has taken its place");
    return !target->ledger->writer_alive || error_set(error, "its process still runs");
}

static bool write_at(const struct target *target, size_t offset, const void *data, size_t size,
                     struct error *error) {
    int fd = fileno(target->stream);
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (written <= 0)
            return error_set(error, "%s", strerror(written ? errno : ENOSPC));
        done += (size_t)written;
    }
    return true;
}

static bool set_word(const struct target *target, size_t offset, uint64_t value,
                     struct error *error) {
    return write_at(target, offset, &value, sizeof value, error);
}

static size_t peak_rss_offset(const struct ledger_contents *ledger) {
    size_t index = 0;
    while (contents_record_at(ledger, index)->kind != RECORD_TOTALS)
        index++;
    return contents_record_at(ledger, index)->ref + sizeof(struct ledger_record) +
           offsetof(struct ledger_totals, peak_rss);
}

static bool raise_peak_rss(const struct target *target, uint64_t seen, struct error *error) {
    uint64_t recorded = target->ledger->totals.peak_rss;
    if (!seen || recorded == LEDGER_UNKNOWN)
        return true;
    return set_word(target, peak_rss_offset(target->ledger), max_u64(recorded, seen), error) &&
           set_word(target, offsetof(struct ledger_header, watched), true, error);
}

bool amend_ending(const char *path, uint64_t pid, const struct ledger_ending *ending,
                  struct error *error) {
    CLEANUP(close_target) struct target target = {0};
    return open_target(&target, path, pid, error) &&
           set_word(&target, offsetof(struct ledger_header, end_time), ending->end_time, error) &&
           set_word(&target, offsetof(struct ledger_header, signal), ending->signal, error) &&
           raise_peak_rss(&target, ending->peak_rss, error);
}

// The header's `used` changes last, and until then no reader looks at the new bytes.
bool amend_run_record(const char *path, uint64_t pid, const char *json, struct error *error) {
    CLEANUP(close_target) struct target target = {0};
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
    return write_at(&target, at, &record, sizeof record, error) &&
           set_word(&target, used - sizeof(uint64_t), 0, error) && // the padding
           write_at(&target, body, json, count, error) &&
           write_at(&target, offsetof(struct ledger_header, used), &used, sizeof used, error);
}
