// Reads vtables and RTTI by the Itanium C++ ABI. It follows only pointers into loaded images.
#include "abi/vtable.h"

#include "abi/abi.h"
#include "common/os/loaded.h"

enum { LONGEST_VTABLE = 64 };

int vtable_length(const struct image *image, void *const *vtable) {
    int length = 0;
    for (; length < LONGEST_VTABLE &&
           image_holds(image, (uintptr_t)&vtable[length], sizeof *vtable, PF_R);
         length++) {
        uintptr_t target = (uintptr_t)vtable[length];
        struct image other;
        if (image_lists_initializer(image, &vtable[length])) // mold puts them after vtables
            break;
        if (!image_holds(image, target, 1, PF_X) &&
            !(loaded_find(target, &other) && image_holds(&other, target, 1, PF_X)))
            break;
    }
    return length;
}

static bool readable(const void *address, size_t size) {
    struct image image;
    return loaded_find((uintptr_t)address, &image) &&
           image_holds(&image, (uintptr_t)address, size, PF_R);
}

const char *vtable_class_name(void *const *vtable, int generations) {
    void *const *type = vtable[VTABLE_TYPE_INFO];
    for (;; type = type[TYPE_INFO_BASE]) {
        if ((uintptr_t)type % sizeof *type || !readable(type, (generations ? 3 : 2) * sizeof *type))
            return "";
        if (!generations--)
            return readable(type[TYPE_INFO_NAME], 1) ? type[TYPE_INFO_NAME] : "";
    }
}
