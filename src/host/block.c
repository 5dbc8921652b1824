// Each thread has a sampler, and its own seed for it.
#include "host/block.h"

THREAD_LOCAL struct sampler block_sampler;

NOINLINE bool block_confirm(size_t size, const void *caller) {
    static atomic_uint threads;
    static THREAD_LOCAL unsigned seed;
    if (!seed)
        seed = ++threads;
    return (size >= WATCHED_LEAST_BYTES || samples_confirm(&block_sampler, seed)) &&
           !host_ignores(caller);
}
