// tvmem's own descriptors are all close-on-exec, which tells them from the inherited ones.
#include "tool/supervise/streams.h"

#include "common/os/os.h"
#include "common/os/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct stat stderr_status;
static bool is_polled, is_also_output;
static uint64_t last_poll;
static bool was_released; // at the last poll
static int handle = -1; // an O_PATH descriptor that can reopen the pipe, but does not hold it open

// The three standard ones become /dev/null, so that no other file takes their numbers.
static void release_fd(int fd) {
    int null = fd <= STDERR_FILENO ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (null < 0 || dup2(null, fd) != fd)
        close(fd);
    if (null >= 0)
        close(null);
}

static void close_inherited_but(int kept) {
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != kept && fcntl(fd, F_GETFD) == 0)
            release_fd(fd);
    }
    if (listing)
        closedir(listing);
}

void streams_close_inherited(void) {
    close_inherited_but(-1);
}

static bool is_stderr(const struct stat *status) {
    return status->st_dev == stderr_status.st_dev && status->st_ino == stderr_status.st_ino;
}

void streams_release(void) {
    struct stat output;
    is_polled = fcntl(STDERR_FILENO, F_GETFD) == 0 && fstat(STDERR_FILENO, &stderr_status) == 0 &&
                (S_ISFIFO(stderr_status.st_mode) || S_ISSOCK(stderr_status.st_mode));
    // A socket cannot be opened again, and the report would be lost.
    is_also_output =
        S_ISFIFO(stderr_status.st_mode) && fstat(STDOUT_FILENO, &output) == 0 && is_stderr(&output);
    close_inherited_but(STDERR_FILENO);
}

bool streams_need_polling(void) {
    return is_polled;
}

static bool has_released_stderr(pid_t program) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", program);
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    struct stat status;
    bool is_kept =
        fstatat(dirfd(listing), "2", &status, 0) == 0 && (!is_also_output || is_stderr(&status));
    for (const struct dirent *entry; !is_kept && (entry = readdir(listing));)
        is_kept = fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && is_stderr(&status);
    closedir(listing);
    struct proc_stat process; // a process that is ending has no descriptors either
    return !is_kept && proc_stat(program, &process) && !process.is_exiting && process.image;
}

// Two polls must agree, since a program may close its streams just before it exits.
void streams_poll(pid_t program) {
    if (!is_polled || os_now_exact() - last_poll < STREAMS_POLL_NS)
        return;
    last_poll = os_now_exact();
    bool is_released = has_released_stderr(program);
    if (is_released && was_released) {
        handle = open("/proc/self/fd/2", O_PATH | O_CLOEXEC);
        release_fd(STDERR_FILENO);
        is_polled = false;
    }
    was_released = is_released;
}

void streams_restore(void) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    int fd = handle < 0 ? -1 : open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    fcntl(fd, F_SETFL, 0);
    dup2(fd, STDERR_FILENO);
    close(fd);
}
