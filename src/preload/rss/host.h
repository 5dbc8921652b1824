// Records the *host's* memory: what the program takes from malloc and mmap, and the libraries that
// it loads. The interposers in shim/libc/ call this.
//
// This code can run inside any of the program's locks, on any thread, and in signal handlers. So it
// never waits for a fork, never re-enters itself, and preserves errno. Memory that it misses as a
// result is reported as heap or as unexplained. Python's frames are read only on allocation, since
// a free may be that of a frame's own code object.
#pragma once

#include "common/base/base.h"
#include "common/os/image.h"
#include "ledger/format/rss.h"

#include <stdatomic.h>

extern atomic_bool host_recording;

// Until this is true, call only host_start, host_may_have and the two functions for libraries.
static inline bool host_is_recording(void) {
    return atomic_load_explicit(&host_recording, memory_order_acquire);
}

// Call inside the fork barrier, once there is a ledger.
void host_start(void);

// Is the code at this address part of tvmem, the loader or malloc itself? Their allocations are not
// the program's, and they may be holding any lock.
bool host_ignores(const void *caller);

// Call for every block of WATCHED_MIN_BYTES or more, and for a smaller one only if it was sampled.
void host_note_block(void *pointer, size_t size);

// Call before the block is freed. Returns its size, or 0 if it was not recorded.
size_t host_release_block(void *pointer);

void host_note_mapping(void *start, size_t size, enum ledger_host_kind kind);

// Call before the range is unmapped or replaced. Returns the kind of the mapping at `start`, or
// HOST_KIND_END if there was none.
enum ledger_host_kind host_release_mapping(void *start, size_t size);

// These record libraries, which the loader maps without calling mmap. Call both inside the fork
// barrier: the first when the ledger is made, and the second for each later load.
void host_note_all_libraries(void);
void host_note_library(const struct image *image);

// Call before `size` bytes stop being resident while they stay mapped, as with madvise.
void host_before_discard(size_t size);
#define HOST_ANY_AMOUNT ((size_t)1 << 40) // as `size`, where that is not known

// Call before the process ends without running its exit handlers.
void host_before_exit(void);

// A counting filter: how many recorded blocks have an address with each hash. It lets nearly every
// free skip the lock. A count that reaches its maximum stays there.
enum { HOST_FILTER_BITS = 17 };
extern _Atomic uint8_t host_filter[1 << HOST_FILTER_BITS];

static inline _Atomic uint8_t *host_filter_of(const void *pointer) {
    return &host_filter[(uintptr_t)pointer * 0x9e3779b97f4a7c15U >> (64 - HOST_FILTER_BITS)];
}

static inline bool host_may_have(const void *pointer) {
    return atomic_load_explicit(host_filter_of(pointer), memory_order_relaxed);
}

// Queues a release whose thread cannot take the lock, as during a fork. Needs no lock. A `size` of
// 0 means a block from malloc. If the queue is full the release is lost, and its site keeps the
// bytes until the address is used again.
//
// A release is queued before it is carried out, and the queue is drained before the tables next
// change. So a new block at the same address is never mistaken for the old one.
void host_queue_release(uintptr_t address, uint64_t size);

// Drains the queue, calling `release` for each entry. For one thread at a time.
void host_drain_releases(void (*release)(uintptr_t address, uint64_t size));
