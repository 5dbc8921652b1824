// Checked calls to libc's allocator.
#include "tool/model/memory.h"

#include <stdio.h>
#include <stdlib.h>

void memory_exhausted(void) {
    fputs("tvmem: out of memory\n", stderr);
    exit(2);
}

void *memory_alloc(size_t count, size_t size) {
    void *memory = calloc(count + !count, size);
    if (!memory)
        memory_exhausted();
    return memory;
}

void *memory_resize(void *memory, size_t count, size_t size) {
    void *resized = reallocarray(memory, count + !count, size);
    if (!resized)
        memory_exhausted();
    return resized;
}
