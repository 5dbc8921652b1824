// Replaces vtable slots in place and remembers what they held.
#pragma once

#include "common/os/image.h"
#include "common/os/os.h"

#include <stdatomic.h>

enum { PATCH_SLOTS = 6, PATCH_MAX = 128 };

struct patch {
    void **vtable;
    void *originals[PATCH_SLOTS]; // in the order that the hooks were given
    int mark;                     // the owner's own
};

// The vtables of one family of classes. Starts zeroed.
struct patch_set {
    atomic_uint count;
    struct patch patches[PATCH_MAX];
};

struct patch_hook {
    int slot; // 0: this version has no such method
    void *function;
};

// Installs the hooks in order, unless they are there. `vtable` lies in `image`. On failure nothing
// has changed and a warning is out.
bool patch_install(struct patch_set *set, const struct image *image, void **vtable,
                   const struct patch_hook hooks[PATCH_SLOTS], int mark);

// The entry for the class of `object`, or NULL. Needs no lock.
static inline const struct patch *patch_of(struct patch_set *set, const void *object) {
    void **vtable = *(void **const *)object;
    os_fence(memory_order_acquire); // whoever has found a hook in a vtable must find its entry
    for (unsigned i = set->count; i-- > 0;)
        if (set->patches[i].vtable == vtable)
            return &set->patches[i];
    return NULL;
}

// Binds the image's references to `name` to `target` instead.
void patch_references(const struct image *image, const char *name, void *target);
