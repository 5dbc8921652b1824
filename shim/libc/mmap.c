// Interposes the calls that map memory and give it back, and _exit, which runs no exit handlers.
#include "common/os/loaded.h"
#include "common/os/os.h"
#include "libc/file_calls.h"
#include "libc/next.h"
#include "preload/lifecycle/recording.h"
#include "preload/rss/host.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// A larger mapping only reserves addresses, and asking which of its pages are resident would be
// slow.
#define LARGEST_ANONYMOUS (16 * GIB)
#define LARGEST_INACCESSIBLE GIB

static bool is_watched(const void *caller) {
    return host_is_recording() && !host_ignores(caller);
}

// The kernel rejects any other range, and leaves the mapping as it is.
static bool is_valid(const void *start, size_t size) {
    return start && size && (uintptr_t)start % os_page_bytes() == 0 &&
           (uintptr_t)start + size + os_page_bytes() > (uintptr_t)start;
}

// HOST_KIND_END if the mapping is not to be recorded. Shared anonymous memory counts as a file, as
// it does in the kernel.
static enum ledger_host_kind kind_of(size_t size, int protection, int flags) {
    if ((protection == PROT_NONE && size > LARGEST_INACCESSIBLE) || (flags & MAP_HUGETLB))
        return HOST_KIND_END;
    if (!(flags & MAP_ANONYMOUS) || (flags & MAP_TYPE) != MAP_PRIVATE)
        return HOST_FILE;
    return size <= LARGEST_ANONYMOUS ? HOST_MAPPING : HOST_KIND_END;
}

static void *noted(void *start, size_t size, enum ledger_host_kind kind) {
    if (start != MAP_FAILED && kind != HOST_KIND_END)
        host_note_mapping(start, size, kind);
    return start;
}

// Returns the kind to record it as.
static enum ledger_host_kind before_mapping(const void *caller, void *start, size_t size,
                                            int protection, int flags) {
    if (!is_watched(caller))
        return HOST_KIND_END;
    if ((flags & MAP_FIXED) && is_valid(start, size))
        host_release_mapping(start, size);
    return kind_of(size, protection, flags);
}

INTERPOSER void *mmap(void *start, size_t size, int protection, int flags, int fd, off_t offset) {
    enum ledger_host_kind kind = before_mapping(CALLER, start, size, protection, flags);
    void *mapped = next()->mmap(start, size, protection, flags, fd, offset);
    if (!loaded_self_holds((uintptr_t)CALLER))
        file_calls_note_mapping(mapped, size, protection, flags);
    return noted(mapped, size, kind);
}

INTERPOSER void *mmap64(void *start, size_t size, int protection, int flags, int fd, off_t offset) {
    enum ledger_host_kind kind = before_mapping(CALLER, start, size, protection, flags);
    void *mapped = next()->mmap64(start, size, protection, flags, fd, offset);
    if (!loaded_self_holds((uintptr_t)CALLER))
        file_calls_note_mapping(mapped, size, protection, flags);
    return noted(mapped, size, kind);
}

INTERPOSER int munmap(void *start, size_t size) {
    if (is_watched(CALLER) && is_valid(start, size))
        host_release_mapping(start, size);
    return next()->munmap(start, size);
}

INTERPOSER void *mremap(void *start, size_t size, size_t new_size, int flags, ...) {
    va_list args;
    va_start(args, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(args, void *) : NULL;
    va_end(args);
    enum ledger_host_kind kind = HOST_KIND_END;
    if (is_watched(CALLER) && is_valid(start, size)) {
        kind = host_release_mapping(start, size);
        if ((flags & MREMAP_FIXED) && is_valid(target, new_size))
            host_release_mapping(target, new_size);
    }
    void *moved = next()->mremap(start, size, new_size, flags, target);
    if (moved == MAP_FAILED)
        noted(start, size, kind);
    return noted(moved, new_size, kind);
}

INTERPOSER int madvise(void *start, size_t size, int advice) {
    if ((advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == MADV_PAGEOUT) &&
        is_watched(CALLER))
        host_before_discard(size);
    return next()->madvise(start, size, advice);
}

// The workers of Python's multiprocessing exit this way.
INTERPOSER void _exit(int status) {
    recording_note_exit_now(status);
    next()->exit_now(status);
}

INTERPOSER void _Exit(int status) __attribute__((alias("_exit"), nothrow, leaf));
