// What scripts/isolate-jemalloc links jemalloc to in place of libc, libm and libgcc_s.
#include "preload/alloc/isolation.h"

#include "common/os/os.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <stdlib.h>
#include <sys/mman.h>

// jemalloc's thread cache ignores MALLOCX_ARENA, so it is off; arena.c has one per arena. Its test
// of madvise crashes when mmap fails, and nothing here needs zeroed pages, hence trust_madvise.
// With `retain` it would map ahead, and keep address space for ever. Its decay would purge
// pages that a steady program uses in every call.
const char *malloc_conf = "narenas:1,tcache:false,oversize_threshold:0,lg_extent_max_active_fit:10,"
                          "dss:disabled,dirty_decay_ms:-1,muzzy_decay_ms:0,trust_madvise:true,"
                          "retain:false";

// jemalloc would write to descriptor 2, whatever that is by now. Its failures show as NULL anyway.
static void discard_message(void *unused, const char *message) {}

// It would add a page to every block from 16 KiB. jemalloc 5.3.0 does not read it from the
// settings.
extern bool je_opt_cache_oblivious;

void isolation_configure(void) {
    je_opt_cache_oblivious = false;
    malloc_message = discard_message;
}

static void (*prepare_handler)(void), (*parent_handler)(void), (*child_handler)(void);

void isolation_before_fork(void) {
    if (prepare_handler)
        prepare_handler();
}

void isolation_after_fork(bool child) {
    if (prepare_handler)
        (child ? child_handler : parent_handler)();
}

// The shim runs these itself, after it has taken its own lock.
__attribute__((used)) int isolated_pthread_atfork(void (*prepare)(void), void (*parent)(void),
                                                  void (*child)(void)) {
    parent_handler = parent;
    child_handler = child;
    prepare_handler = prepare;
    return 0;
}

// MALLOC_CONF and /etc/malloc.conf are meant for the program's allocator.
__attribute__((used)) char *isolated_secure_getenv(const char *name) {
    return NULL;
}

__attribute__((used)) ssize_t isolated_readlink(const char *path, const char *target, size_t size) {
    errno = ENOENT;
    return -1;
}

// jemalloc maps its own tables here. It touches little of them, which huge pages would undo.
__attribute__((used)) void *isolated_mmap(void *address, size_t size, int protection, int flags,
                                          int fd, off_t offset) {
    void *pages = mmap(address, size, protection, flags, fd, offset);
    if (pages != MAP_FAILED)
        os_advise_huge(pages, size, false);
    return pages;
}

// Only jemalloc's heap profiler calls libm and libgcc_s, and nothing can turn that on. Loading them
// would slow the start of every process, and choose its libgcc_s for it.
#define UNREACHED(name)                                \
    __attribute__((used)) void isolated_##name(void) { \
        abort();                                       \
    }
UNREACHED(exp)
UNREACHED(log)
UNREACHED(round)
UNREACHED(_Unwind_Backtrace)
UNREACHED(_Unwind_GetIP)
