// When preloaded, counts each thread's calls of the malloc family and of dl_iterate_phdr.
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

enum { MALLOCS, WALKS };

static __thread long calls[2] __attribute__((tls_model("initial-exec")));

long *counted_calls(void) {
    return calls;
}

void *malloc(size_t size) {
    calls[MALLOCS]++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    calls[MALLOCS]++;
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    calls[MALLOCS]++;
    return __libc_realloc(block, size);
}

int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
    __typeof__(dl_iterate_phdr) *original = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    calls[WALKS]++;
    return original(visit, context);
}
