// The block table against a plain array.
#include "common/os/lock.h"
#include "harness.h"

Test(blocks, finds_exactly_what_was_added_through_growth_and_removal) {
    enum { KEYS = 20000 };
    static bool present[KEYS];
    uint64_t seed = 1;
    lock_take();
    blocks_start();
    for (int step = 0; step < 200000; step++) {
        size_t key = harness_random(&seed) % KEYS;
        struct device device = {2, (int32_t)(key % 2)}; // each handle exists on two GPUs
        void *handle = (void *)(64 * (key / 2 + 1));
        struct block *block = blocks_find(device, handle);
        if ((block != NULL) != present[key] || (block && block->size != key))
            cr_assert_fail("step %d", step);
        if (block)
            blocks_remove(block);
        else
            blocks_add(device, handle)->size = key & BLOCK_MAX_BYTES;
        present[key] = !present[key];
    }
    cr_assert(blocks_roomy());
}

Test(blocks, treats_all_cpu_ids_as_one) {
    int data;
    lock_take();
    blocks_start();
    struct block *block = blocks_add((struct device){DEVICE_CPU, 1}, &data);
    cr_assert_eq(blocks_find((struct device){DEVICE_CPU, 0}, &data), block);
}
