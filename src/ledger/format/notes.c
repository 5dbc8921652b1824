// Writes notes, and maps the shared counters. A note's time is from the monotonic clock, like the
// times in a ledger.
#include "ledger/format/notes.h"

#include "common/os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

enum { PATH_BYTES = NOTES_DIRECTORY_BYTES + 48 };

struct notes_counts *notes_map_counts(const char *directory) {
    char path[PATH_BYTES];
    int saved = errno;
    snprintf(path, sizeof path, "%s/" NOTES_COUNTS_FILE, directory);
    int fd = os_open(path, O_RDWR);
    struct notes_counts *counts = fd < 0 ? NULL : os_map_file(fd, sizeof *counts);
    if (fd >= 0)
        os_close(fd);
    errno = saved;
    return counts;
}

struct notes_counts notes_read_counts(const char *directory) {
    char path[PATH_BYTES];
    char bytes[sizeof(struct notes_counts) + 1];
    struct notes_counts counts = {0};
    snprintf(path, sizeof path, "%s/" NOTES_COUNTS_FILE, directory);
    if (os_read_file(path, bytes, sizeof bytes) == sizeof counts)
        memcpy(&counts, bytes, sizeof counts);
    return counts;
}

bool notes_leave(const char *directory, enum note_kind kind, pid_t pid, const char *target) {
    char link[PATH_BYTES];
    int saved = errno;
    int error = EEXIST;
    for (uint64_t time = os_now(); error == EEXIST; time++) {
        snprintf(link, sizeof link, "%s/%c%d.%" PRIu64, directory, kind, pid, time);
        error = symlink(target, link) == 0 ? 0 : errno;
    }
    errno = saved;
    return !error;
}

void notes_leave_status(const char *directory, pid_t pid, int status) {
    if (!WIFSIGNALED(status))
        return;
    char number[8];
    snprintf(number, sizeof number, "%d", WTERMSIG(status));
    notes_leave(directory, NOTE_SIGNAL, pid, number);
}
