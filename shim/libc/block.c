// Decides which host blocks to record. Each thread has its own sampler, with its own seed.
#include "libc/block.h"

THREAD_LOCAL struct watched_sampler block_sampler;

NOINLINE bool block_confirm(size_t size, const void *caller) {
    static atomic_uint threads;
    static THREAD_LOCAL unsigned seed;
    if (!seed)
        seed = ++threads;
    if (compiler_is_watched(caller))
        compiler_note_malloc();
    return (size >= WATCHED_MIN_BYTES || (watched_sample_due(&block_sampler, 0) &&
                                          watched_sample_confirm(&block_sampler, seed))) &&
           !host_ignores(caller);
}
