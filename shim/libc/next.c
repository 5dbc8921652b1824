// Looks up the next definitions. It needs no lock, as it first runs before the program can have
// started a thread.
#include "libc/next.h"

#include "libc/interposed.h"

#include <dlfcn.h>
#include <errno.h>

// Before glibc 2.34, dlsym calls calloc for its thread's error state, and copes if that fails.
static void *refuse_calloc(size_t count, size_t size) {
    return NULL;
}

struct next next_definitions = {.calloc = refuse_calloc};

// dlsym calls malloc only on an error. `exit_now` is set last, and marks the table as complete.
NOINLINE void next_find(void) {
    static THREAD_LOCAL volatile bool finding; // volatile, as dlsym is declared a leaf
    static const struct {
        const char *name;
        void *definition;
    } names[] = {
        {"free", &next_definitions.free},
        {"malloc", &next_definitions.malloc},
        {"calloc", &next_definitions.calloc},
        {"realloc", &next_definitions.realloc},
        {"posix_memalign", &next_definitions.posix_memalign},
        {"aligned_alloc", &next_definitions.aligned_alloc},
        {"memalign", &next_definitions.memalign},
        {"valloc", &next_definitions.valloc},
        {"pvalloc", &next_definitions.pvalloc},
        {"malloc_trim", &next_definitions.malloc_trim},
        {"mmap", &next_definitions.mmap},
        {"mmap64", &next_definitions.mmap64},
        {"munmap", &next_definitions.munmap},
        {"mremap", &next_definitions.mremap},
        {"madvise", &next_definitions.madvise},
        {"_exit", &next_definitions.exit_now},
    };
    if (finding)
        return;
    finding = true;
    int saved = errno;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        *(void **)names[i].definition = dlsym(RTLD_NEXT, names[i].name);
    errno = saved;
    finding = false;
}

bool interposed_host(void) {
    (void)next(); // look up now, so that no later call has to enter the loader
    return true;
}
