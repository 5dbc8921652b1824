// Replaces vtable slots in place and remembers what they held.
#pragma once

#include "common/os/image.h"
#include "common/os/os.h"

#include <stdatomic.h>

enum { PATCH_SLOTS = 6, PATCH_MAX = 128 };

struct patch {
    void **vtable;
    void *originals[PATCH_SLOTS]; // in the order that the hooks were given
    int value;                    // any value that the caller of patch_install wants kept
};

// The patched vtables of one class hierarchy. Starts zeroed.
struct patch_set {
    atomic_uint count;
    struct patch patches[PATCH_MAX];
};

struct patch_hook {
    int slot; // 0: this version has no such method
    void *function;
};

// Installs the hooks in order, unless they are already installed. `vtable` lies in `image`. On
// failure it changes nothing and logs a warning.
bool patch_install(struct patch_set *set, const struct image *image, void **vtable,
                   const struct patch_hook hooks[PATCH_SLOTS], int value);

// The entry for the class of `object`, or NULL. Needs no lock.
static inline const struct patch *patch_of(struct patch_set *set, const void *object) {
    void **vtable = *(void **const *)object;
    os_fence(memory_order_acquire); // a thread that sees a hook must also see its entry
    for (unsigned i = set->count; i-- > 0;)
        if (set->patches[i].vtable == vtable)
            return &set->patches[i];
    return NULL;
}

// Binds the image's references to `name` to `target` instead.
void patch_references(const struct image *image, const char *name, void *target);
