// Walks the native stack: fast with libunwind, or thoroughly with libgcc, which also knows JIT
// code and keeps no cache. The caller is inside the gate and does not hold the lock.
#pragma once

#include "core/image.h"

// Loads libunwind. Until then, and if it is missing, libgcc does all the work.
void unwind_start(void);

// False in a forked child while the loader's or an unwinder's lock is stuck, because another
// thread of the parent held it. Nothing may unwind or call the image_ functions then.
bool unwind_safe(void);

// Changes whenever an image is loaded or unloaded. Call it before unwind_fast.
uint64_t unwind_generation(void);

// Both store return addresses, innermost first, and return their number.
size_t unwind_fast(void **addresses, size_t most);
size_t unwind_thorough(void **addresses, size_t most);

// Tells that unwind_fast went through this image.
void unwind_note_image(const struct image *image);

void unwind_after_fork_in_child(bool parent_had_threads);
