// Applies preload/alloc/fit.h to TVM's pools on GPUs, under `--gpu-pool fit`. It changes the size
// that a pool is asked for. It frees nothing, unless a request would fail otherwise.
//
// A pool is known by its `allocator`, which is TVM's object. These take the lock, unless they
// say otherwise.
#pragma once

#include "common/base/device.h"
#include "preload/state/settings.h"
#include "preload/track/request.h"

// What only TVM or a GPU's driver can tell. The hooks hand in the functions that ask them.

struct card_memory {
    uint64_t available, capacity;
};

// Each returns false if it cannot tell, and must be called without the lock.
struct card_probe {
    // The calling thread's current one.
    bool (*stream)(struct device device, uintptr_t *stream);

    // It makes the device the thread's current one, as allocating there does.
    bool (*memory)(struct device device, struct card_memory *memory);
};

extern struct card_probe cards;

static inline bool gpu_pool_applies(struct device device) {
    return device_is_gpu(device.type) && settings()->gpu_pool == GPU_POOL_FIT;
}

// Makes a pool free its idle blocks, and then calls gpu_pool_after_clear.
typedef void gpu_pool_clearer(void *allocator);

// The router takes a request for storage through these three.

// Returns the size to ask for in place of `size`. `clear` may be NULL.
size_t gpu_pool_choose(struct request *request, void *allocator, gpu_pool_clearer *clear,
                       size_t size);

// The pool has answered with a block that it takes to be of `size`. Returns the size under which
// that must go back to it.
size_t gpu_pool_served(struct request *request, size_t size);

void gpu_pool_close(struct request *request);

// The driver has refused `size`, and TVM's pool asks once more. Needs no lock.
size_t gpu_pool_size_to_retry(const struct request *request, size_t size);

// The driver is about to be asked for `size`, which the request *claims* until it ends. A tensor or
// workspace gets no second try, so idle blocks are freed first if it could fail.
void gpu_pool_make_way(struct request *request, size_t size);
void gpu_pool_drop_claim(struct request *request);

// What the device's blocks in use have beyond their requests. Needs the lock.
uint64_t gpu_pool_waste(struct device device);

// Carries a block across its free. `pool` is NULL if it was not fitted.
struct gpu_pool_block {
    struct gpu_pool_state *pool;
    uint64_t bytes, size;
};
struct gpu_pool_block gpu_pool_before_free(const void *allocator, struct device device,
                                           const void *pointer, size_t size);
void gpu_pool_after_free(struct gpu_pool_block block);

void gpu_pool_after_clear(const void *allocator);
