// Writes through the descriptor that it has checked, never through a mapping: a full disk is then
// an error and no SIGBUS.
#include "ledger/read/editing.h"

#include "common/os/os.h"
#include "ledger/format/file.h"
#include "ledger/read/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool editing_open(struct editing *file, const char *path, int flags, struct error *error) {
    file->stream = ledger_open_regular(path, O_RDWR | flags, error);
    if (!file->stream)
        return false;
    ledger_file_take_turn(fileno(file->stream));
    file->ledger = ledger_read(file->stream, error);
    return file->ledger != NULL;
}

void editing_close(struct editing *file) {
    contents_free(file->ledger);
    if (file->stream)
        fclose(file->stream);
}

size_t editing_offset_of(const struct editing *file, enum ledger_kind kind, size_t index) {
    const struct contents_record *record = contents_record_at(file->ledger, 0);
    while (record->kind != kind)
        record++;
    return record->ref + sizeof(struct ledger_record) + index * contents_item_size(kind);
}

bool editing_write(const struct editing *file, size_t offset, const void *data, size_t size,
                   struct error *error) {
    int fd = fileno(file->stream);
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (written <= 0)
            return error_set(error, "%s", strerror(written ? errno : ENOSPC));
        done += (size_t)written;
    }
    return true;
}

bool editing_set_word(const struct editing *file, size_t offset, uint64_t value,
                      struct error *error) {
    os_fence(memory_order_release);
    return editing_write(file, offset, &value, sizeof value, error);
}
