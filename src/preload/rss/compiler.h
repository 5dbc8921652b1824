// Tells whether a Python program needs TVM's compiler, or only imports it.
//
// The compiler allocates its objects with malloc, so every use of it shows as a call to malloc from
// its library. Calls during `import tvm` do not count. Watching stops at the first other call.
#pragma once

#include "common/os/image.h"

#include <stdatomic.h>

// The library's address range. The size is 0 unless it is being watched.
extern atomic_uintptr_t compiler_start, compiler_size;

static inline bool compiler_is_watched(const void *code) {
    return (uintptr_t)code - atomic_load_explicit(&compiler_start, memory_order_relaxed) <
           atomic_load_explicit(&compiler_size, memory_order_relaxed);
}

// Call each of these without the lock, and compiler_note_library inside the fork barrier.
void compiler_note_library(const struct image *image);
void compiler_note_malloc(void);

// Call when a model looks up a global function. Some are Python code that needs the compiler.
void compiler_note_lookup(const char *name);
