// The policy behind `--gpu-pool fit`: which size to ask TVM's pool for. That pool reuses a block
// only at the same size, so lengths that vary make it grow without end.
//
// This keeps a copy of the pool's stock, with a *shelf* for each size. Sizes stay exact until they
// are seen to vary. From then on a request takes the smallest idle block that is large enough, and
// a new block is rounded up to a power of two. What a block has beyond its request is *waste*,
// which is bounded by the peak and by the room that is left on the device. A request that is larger
// than any before *foretells* a peak that is as much larger, and room is left for that too.
//
// TVM's pool ignores streams. So a shelf serves either one stream or requests of one size: a block
// is allocated on another stream only where it could be on stock TVM. A stream gets rounded blocks
// once it holds more than the peak, which shows that it lasts.
//
// A fit starts zeroed. Its owner serializes the calls.
#pragma once

#include "common/base/base.h"

#define FIT_UNIT (4 * KIB) // to which TVM's pool rounds, whatever the size of a page
#define FIT_LARGEST ((uint64_t)1 << 46)
#define FIT_NO_STREAM UINTPTR_MAX // it is not known, or there are several

// Where a request stands among the calls to the VM's function that it is for.
enum fit_call { FIT_NO_CALL, FIT_FIRST_CALL, FIT_LATER_CALL };

struct fit_ask {
    uint64_t bytes; // a multiple of FIT_UNIT, from that to FIT_LARGEST
    uintptr_t stream;
    enum fit_call call;
};

struct fit_size_class {
    uint64_t size;
    uint64_t asked; // by all its requests; 0 if they differ
    uintptr_t stream;
    uint32_t idle, taken; // blocks
};

struct fit {
    struct fit_size_class *size_classes; // by rising size
    size_t count, capacity;
    bool sizes_vary;

    uint64_t in_use, waste, idle; // the pool holds their sum
    uint64_t peak, largest;       // in use at once, and in one request

    bool knows_room;
    uint64_t room; // the most that the pool could hold

    // A request larger than any before it foretells others, for so many more requests.
    uint64_t foretold_peak;
    unsigned foretold_for;
};

struct fit_choice {
    uint64_t size;
    uint64_t min; // to ask for instead if the device has no room for `size`
};

// A request goes through these in order. The first returns whether to call the second.
bool fit_consider(struct fit *fit, const struct fit_ask *ask);
void fit_set_available(struct fit *fit, uint64_t bytes);
struct fit_choice fit_choose(const struct fit *fit, const struct fit_ask *ask);

// The pool is about to be asked for `size`. False if there is no memory for its shelf.
bool fit_take(struct fit *fit, const struct fit_ask *ask, uint64_t size);

// The pool has given a block for these bytes.
void fit_confirm(struct fit *fit, uint64_t bytes);

// A block is idle again, or was never given. One that fit_take has not seen is ignored.
void fit_give_back(struct fit *fit, uint64_t bytes, uint64_t size);

// TVM has freed every idle block.
void fit_forget_idle(struct fit *fit);
