// Thin wrappers over Linux system calls. They go through syscall() because glibc's own wrappers
// are cancellation points, and these run under locks.
#include "core/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void *map(size_t size, int flags) {
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *os_map(size_t size) {
    return map(size, MAP_NORESERVE);
}

void os_unmap(void *pages, size_t size) {
    munmap(pages, size);
}

bool os_would_grant(size_t size) {
    void *pages = map(size, 0);
    if (pages)
        os_unmap(pages, size);
    return pages != NULL;
}

uint64_t os_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int os_open(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

void os_close(int fd) {
    syscall(SYS_close, fd);
}

bool os_write(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        long written = syscall(SYS_write, fd, (const char *)data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return false;
    }
    return true;
}

size_t os_read_file(const char *path, char *buffer, size_t size) {
    long length = 0;
    int fd = os_open(path, O_RDONLY);
    if (fd >= 0) {
        length = syscall(SYS_read, fd, buffer, size - 1);
        os_close(fd);
    }
    length = length < 0 ? 0 : length;
    buffer[length] = '\0';
    return (size_t)length;
}

uint64_t os_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void os_pause(void) {
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 50000}, NULL);
}

static void read_proc(pid_t pid, const char *name, char *buffer, size_t size) {
    char path[64];
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    else
        snprintf(path, sizeof path, "/proc/thread-self/%s", name);
    os_read_file(path, buffer, size);
}

static uint64_t status_bytes(const char *status, const char *key) {
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) * KIB : 0;
}

struct os_memory os_memory(pid_t pid) {
    char status[4096];
    read_proc(pid, "status", status, sizeof status);
    return (struct os_memory){.rss = status_bytes(status, "\nVmRSS:"),
                              .peak_rss = status_bytes(status, "\nVmHWM:"),
                              .data = status_bytes(status, "\nVmData:")};
}

uint64_t os_start_ticks(pid_t pid) {
    enum { FIELDS_FROM_STATE_TO_START = 20 };
    char stat[1024];
    read_proc(pid, "stat", stat, sizeof stat);
    const char *field = strrchr(stat, ')');
    if (!field || strncmp(field, ") Z", 3) == 0)
        return 0;
    for (int i = 0; field && i < FIELDS_FROM_STATE_TO_START; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

bool os_readable(uintptr_t address) {
    // The kernel copies the mask in before it rejects the invalid `how`, so nothing changes.
    int saved = errno;
    bool readable = address && syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) && errno != EFAULT;
    errno = saved;
    return readable;
}
