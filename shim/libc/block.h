// What the interposers of malloc, and of C++'s new and delete, do around the real call.
#pragma once

#include "preload/rss/compiler.h"
#include "preload/rss/host.h"
#include "preload/rss/watched.h"

extern THREAD_LOCAL struct watched_sampler block_sampler;

// The slow path of block_is_wanted.
bool block_confirm(size_t size, const void *caller);

// Is a block of this size to be recorded?
static inline bool block_is_wanted(size_t size, const void *caller) {
    return host_is_recording() &&
           UNLIKELY(size >= WATCHED_MIN_BYTES || watched_sample_due(&block_sampler, size) ||
                    compiler_is_watched(caller)) &&
           block_confirm(size, caller);
}

// Records the block unless it is NULL, and returns it.
static inline void *block_noted(void *pointer, size_t size) {
    if (pointer)
        host_note_block(pointer, size);
    return pointer;
}

// Returns the block's size if it was recorded.
static inline size_t block_release(void *pointer) {
    return UNLIKELY(host_may_have(pointer)) && pointer ? host_release_block(pointer) : 0;
}
