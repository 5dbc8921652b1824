// These hooks take no lock and make no system call of their own, so they are safe in any sandbox.
#include "libc/file_calls.h"

#include "preload/state/saving.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct {
    typeof(&posix_fallocate) posix_fallocate, posix_fallocate64;
    typeof(&fallocate) fallocate, fallocate64;
    typeof(&mmap) mmap, mmap64;
} real;

static int fallocated(int result, off_t size) {
    struct notes_counts *counts = saving_run_counts();
    if (result == 0 && counts)
        __atomic_fetch_add(&counts->fallocated, (uint64_t)size, __ATOMIC_RELAXED);
    return result;
}

static int hook_posix_fallocate(int fd, off_t offset, off_t size) {
    return fallocated(real.posix_fallocate(fd, offset, size), size);
}

static int hook_posix_fallocate64(int fd, off_t offset, off_t size) {
    return fallocated(real.posix_fallocate64(fd, offset, size), size);
}

static int hook_fallocate(int fd, int mode, off_t offset, off_t size) {
    return fallocated(real.fallocate(fd, mode, offset, size), size);
}

static int hook_fallocate64(int fd, int mode, off_t offset, off_t size) {
    return fallocated(real.fallocate64(fd, mode, offset, size), size);
}

struct rebound_calls file_calls_of_fallocate(void) {
    static const struct rebound_call calls[] = {REBOUND(posix_fallocate),
                                                REBOUND(posix_fallocate64), REBOUND(fallocate),
                                                REBOUND(fallocate64)};
    return (struct rebound_calls){calls, COUNT_OF(calls)};
}

// A program can map a file, fill it and unmap it between two samples of `tvmem run`.
void *file_calls_note_mapping(void *start, size_t size, int protection, int flags) {
    struct notes_counts *counts = saving_run_counts();
    bool writes_file =
        (flags & MAP_TYPE) != MAP_PRIVATE && !(flags & MAP_ANONYMOUS) && (protection & PROT_WRITE);
    if (start != MAP_FAILED && writes_file && counts)
        __atomic_fetch_add(&counts->mapped, size, __ATOMIC_RELAXED);
    return start;
}

static void *hook_mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset) {
    void *mapped = real.mmap(start, size, protection, flags, fd, offset);
    return file_calls_note_mapping(mapped, size, protection, flags);
}

static void *hook_mmap64(void *start, size_t size, int protection, int flags, int fd,
                         off_t offset) {
    void *mapped = real.mmap64(start, size, protection, flags, fd, offset);
    return file_calls_note_mapping(mapped, size, protection, flags);
}

struct rebound_calls file_calls_of_mmap(void) {
    static const struct rebound_call calls[] = {REBOUND(mmap), REBOUND(mmap64)};
    return (struct rebound_calls){calls, COUNT_OF(calls)};
}
