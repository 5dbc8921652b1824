// Prints the shim's messages and files its warnings in the ledger.
#include "base/log.h"

#include "base/escape.h"
#include "base/hash.h"
#include "ledger/writer.h"
#include "os/lock.h"
#include "os/os.h"
#include "os/spare_stack.h"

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

struct message {
    int how;
    const char *format;
    va_list args;
};

// The caller holds the lock.
static bool is_repeat(const char *text) {
    static uint64_t *hashes;
    static size_t count, capacity;
    uint64_t hash = hash_bytes(0, text, strlen(text));
    for (size_t i = 0; i < count; i++)
        if (hashes[i] == hash)
            return true;
    if (count < capacity || os_grow_array((void **)&hashes, &capacity, sizeof *hashes))
        hashes[count++] = hash;
    return false;
}

// Returns whether the text is still to be printed.
static bool file_warning(const char *text, bool print) {
    bool locked = lock_reentered();
    if (!locked)
        lock_take();
    if (is_repeat(text))
        print = false;
    else if (!ledger || !ledger_add_warning(text, print))
        print = log_stderr_intact();
    if (!locked)
        lock_drop();
    return print;
}

static void say(void *argument) {
    struct message *message = argument;
    char text[LINE_BYTES];
    vsnprintf(text, sizeof text, message->format, message->args);
    bool print = (message->how & PRINT) && log_stderr_intact();
    if (message->how & FILE_IT ? file_warning(text, print) : print) {
        char line[LINE_BYTES] = "tvmem: ";
        size_t length = strlen(line);
        escape_text(line + length, sizeof line - length, text, false);
        length = strlen(line);
        line[length] = '\n';
        log_write(STDERR_FILENO, line, length + 1);
    }
}

#define SAY(kind)                                               \
    struct message message = {.how = (kind), .format = format}; \
    va_start(message.args, format);                             \
    spare_stack_run(say, &message);                             \
    va_end(message.args)

void log_print(const char *format, ...) {
    SAY(PRINT);
}

void log_warn(const char *format, ...) {
    SAY(PRINT | FILE_IT);
}

void log_note(const char *format, ...) {
    SAY(FILE_IT);
}
