// A signal that a write raises is blocked meanwhile, and then taken off the queue.
#include "common/os/output.h"

#include "common/os/os.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KERNEL_SIGSET_BYTES = 8 };

static struct stat first_stderr;
static bool had_stderr;

void output_note_stderr(void) {
    had_stderr = fstat(STDERR_FILENO, &first_stderr) == 0;
}

bool output_stderr_intact(void) {
    struct stat now;
    return had_stderr && fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

bool output_write(int fd, const void *data, size_t size) {
    sigset_t raised;
    sigset_t before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    bool written = os_write(fd, data, size);
    if (!written && (errno == EPIPE || errno == EFBIG)) {
        sigdelset(&raised, errno == EPIPE ? SIGXFSZ : SIGPIPE);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, KERNEL_SIGSET_BYTES);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}
