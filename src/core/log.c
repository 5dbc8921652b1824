// Prints the shim's messages and files its warnings in the ledger.
#include "core/log.h"

#include "core/escape.h"
#include "core/os.h"
#include "ledger/writer.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINE_BYTES = 1024, KERNEL_SIGSET_BYTES = 8 };

static struct stat first_stderr;
static bool had_stderr;

void log_start(void) {
    had_stderr = fstat(STDERR_FILENO, &first_stderr) == 0;
}

bool log_stderr_intact(void) {
    struct stat now;
    return had_stderr && fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

bool log_write(int fd, const void *data, size_t size) {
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

enum { PRINT = 1, FILE_IT = 2 };

__attribute__((format(printf, 2, 0))) static void say(int how, const char *format, va_list args) {
    int saved = errno;
    char text[LINE_BYTES];
    vsnprintf(text, sizeof text, format, args);
    bool print = (how & PRINT) && log_stderr_intact();
    if ((!(how & FILE_IT) || ledger_add_warning(text, print)) && print) {
        char line[LINE_BYTES] = "tvmem: ";
        size_t length = strlen(line);
        escape_text(line + length, sizeof line - length, text, false);
        length = strlen(line);
        line[length] = '\n';
        log_write(STDERR_FILENO, line, length + 1);
    }
    errno = saved;
}

#define SAY(how)            \
    va_list args;           \
    va_start(args, format); \
    say(how, format, args); \
    va_end(args)

void log_print(const char *format, ...) {
    SAY(PRINT);
}

void log_warn(const char *format, ...) {
    SAY(PRINT | FILE_IT);
}

void log_note(const char *format, ...) {
    SAY(FILE_IT);
}
