// What scripts/isolate-jemalloc links jemalloc to in place of libc and libm.
#include "alloc/isolation.h"

#include "core/os.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <stdlib.h>
#include <sys/resource.h>

// jemalloc's thread cache ignores MALLOCX_ARENA, so it is off; arena.c has one per arena. Its test
// of madvise crashes when mmap fails, and nothing here needs zeroed pages, hence trust_madvise.
#define SETTINGS                                                               \
    "narenas:1,tcache:false,oversize_threshold:0,lg_extent_max_active_fit:10," \
    "dss:disabled,muzzy_decay_ms:0,trust_madvise:true"

const char *malloc_conf = SETTINGS;

// jemalloc would write to descriptor 2, whatever that is by now. Its failures show as NULL anyway.
static void discard_message(void *unused, const char *message) {}

bool isolation_configure(void) {
    malloc_message = discard_message;
    // Under `ulimit -v`, address space that jemalloc kept could make the program's malloc fail.
    bool limited = os_limit(RLIMIT_AS) != UINT64_MAX;
    if (limited)
        malloc_conf = SETTINGS ",retain:false";
    return limited;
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

// Only jemalloc's heap profiler calls libm, and nothing can turn that on. Loading libm would slow
// the start of every process.
#define UNREACHED(name)                                          \
    __attribute__((used)) double isolated_##name(double value) { \
        abort();                                                 \
    }
UNREACHED(exp)
UNREACHED(log)
UNREACHED(round)
