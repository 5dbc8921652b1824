// The times come from the monotonic clock, as a ledger's do.
#include "ledger/notes.h"

#include "os/os.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>

bool notes_leave(const char *directory, enum note_kind kind, pid_t pid, const char *target) {
    char link[NOTES_DIRECTORY_BYTES + 48];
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
