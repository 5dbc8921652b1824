// Records the memory that the program takes from malloc and mmap. src/host/ calls this.
//
// It runs inside any lock of the program's, in any thread, and in signal handlers. So it never
// waits for a fork, never enters itself, and leaves errno alone. What it then misses stays in the
// heap or unexplained. Python's frames are read only when memory is taken: a release may be that of
// a frame's own code.
#pragma once

#include "common/base/base.h"
#include "common/os/image.h"
#include "ledger/format/rss.h"
#include "preload/stats/host_sites.h"
#include "preload/unwind/walk.h"

#include <stdatomic.h>

// Releases that came when their thread could not take the lock, as during a fork.
//
// A release is noted before it is carried out, and the tables catch up before they next change. So
// a block that takes a missed one's address is never mistaken for it.

// Needs no lock. A `size` of 0 is a block from malloc. If there are too many, one is lost, and its
// site keeps the bytes until the address is used again.
void missed_add(uintptr_t address, uint64_t size);

// Hands over each that has been noted. For one thread at a time.
void missed_take_all(void (*release)(uintptr_t address, uint64_t size));

// Finds the host site for what the calling thread is doing, within the host's share of the ledger.

extern atomic_bool host_recording;

// Until this holds, only host_start and host_may_have may be called.
static inline bool host_is_recording(void) {
    return atomic_load_explicit(&host_recording, memory_order_acquire);
}

// Call inside the gate, once there is a ledger.
void host_start(void);

// Is code at this address part of the shim, the loader or malloc itself? What those ask for is not
// the program's, and they may be holding any lock.
bool host_ignores(const void *caller);

// A small block must have been picked as a sample.
void host_note_block(void *pointer, size_t size);

// Call before the block is freed. Returns its size, or 0 if it was not recorded.
size_t host_release_block(void *pointer);

void host_note_mapping(void *start, size_t size, enum ledger_host_kind kind);

// Call before it is unmapped or replaced. Returns the kind that lay at `start`, or HOST_KIND_END.
enum ledger_host_kind host_release_mapping(void *start, size_t size);

// So many bytes are about to stop being resident, and stay mapped.
void host_before_discard(size_t size);
#define HOST_ANY_AMOUNT ((size_t)1 << 40)

// The process is about to end without running its exit handlers.
void host_before_exit(void);

// For each hash of an address, how many recorded blocks have it. It spares nearly every free the
// lock. A count that reaches the top stays there.
enum { HOST_FILTER_BITS = 17 };
extern _Atomic uint8_t host_filter[1 << HOST_FILTER_BITS];

static inline _Atomic uint8_t *host_filter_of(const void *pointer) {
    return &host_filter[(uintptr_t)pointer * 0x9e3779b97f4a7c15U >> (64 - HOST_FILTER_BITS)];
}

static inline bool host_may_have(const void *pointer) {
    return atomic_load_explicit(host_filter_of(pointer), memory_order_relaxed);
}

// Notes where each library lies, since the loader maps it without calling mmap.

// Call both inside the gate: the first when the ledger is made, and the second for each later load.
void libraries_note_all(void);
void libraries_note(const struct image *image);
