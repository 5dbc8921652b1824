// The system calls that the shim makes. None calls malloc or is a cancellation point.
#pragma once

#include "core/base.h"

#include <sys/types.h>

// Zeroed private pages that reserve no swap. NULL on failure.
void *os_map(size_t size);
void os_unmap(void *pages, size_t size);

// Would the kernel grant `size` bytes to an ordinary malloc?
bool os_would_grant(size_t size);

// The soft limit of a setrlimit resource; UINT64_MAX when there is none.
uint64_t os_limit(int resource);

// Opens with close-on-exec; a file that it creates is private to the user.
int os_open(const char *path, int flags);
void os_close(int fd);
bool os_write(int fd, const void *data, size_t size);

// Reads at most size - 1 bytes and ends them with NUL. Returns their number, 0 on failure.
size_t os_read_file(const char *path, char *buffer, size_t size);

// Monotonic time, to the scheduler's tick (1 to 4 ms).
uint64_t os_now(void);
void os_pause(void);

struct os_memory {
    uint64_t rss, peak_rss;
    uint64_t data; // private writable address space, touched or not
};

// For `pid` 0, the calling process. All zero without /proc.
struct os_memory os_memory(pid_t pid);

// When a live process started, in clock ticks since boot; 0 if it is gone or a zombie.
uint64_t os_start_ticks(pid_t pid);

// Can eight bytes at this address be read without a fault?
bool os_readable(uintptr_t address);
