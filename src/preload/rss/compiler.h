// Tells whether a Python program needs TVM's compiler, or only imports it.
//
// The compiler makes its objects with malloc, so every use shows as a call to that from its
// library. Those that come during `import tvm` do not count. The watch ends with the first that
// does.
#pragma once

#include "common/os/image.h"

#include <stdatomic.h>

// Where the library lies. The size is 0 unless it is being watched.
extern atomic_uintptr_t compiler_start, compiler_size;

static inline bool compiler_is_watched(const void *code) {
    return (uintptr_t)code - atomic_load_explicit(&compiler_start, memory_order_relaxed) <
           atomic_load_explicit(&compiler_size, memory_order_relaxed);
}

// Call each of these without the lock, and the first inside the gate.
void compiler_note_library(const struct image *image);
void compiler_note_malloc(void);

// A model is looking for this function. Some are Python code that comes only with the compiler.
void compiler_note_lookup(const char *name);
