// The layouts of TVM 0.7 to 0.27, and the checks that pick one.
#include "abi/layout.h"

#include "abi/abi.h"
#include "abi/vtable.h"
#include "arch/code.h"
#include "common/os/loaded.h"

enum { FIRST_PURE_SLOT = 2, EARLIEST_FLAT_SLOT = 4 };

static const struct device_layout devices[] = {
    // 0.7
    {.length = 14, .flat = 4, .free = 5, .alloc_workspace = 12, .free_workspace = 13},
    // 0.8 to 0.13
    {.length = 17, .flat = 5, .scoped = 6, .free = 7, .alloc_workspace = 14, .free_workspace = 15},
    // 0.14, 0.15
    {.length = 18, .flat = 6, .scoped = 7, .free = 8, .alloc_workspace = 15, .free_workspace = 16},
    // 0.16, 0.17
    {.length = 19,
     .flat = 6,
     .scoped = 7,
     .free = 8,
     .alloc_workspace = 16,
     .free_workspace = 17,
     .current_stream = 14},
    // from 0.18
    {.length = 20,
     .flat = 6,
     .scoped = 7,
     .free = 8,
     .alloc_workspace = 16,
     .free_workspace = 17,
     .current_stream = 14},
};

// An Allocator's layout is identified by the length of its vtable, together with the length of the
// DeviceAPI vtable in the same runtime.
static const struct {
    struct {
        int first, last;
    } device_lengths;
    struct {
        int naive, pooled;
    } length;
    struct allocator_layout layout;
} allocators[] = {
    // 0.7 to 0.13
    {.device_lengths = {.first = 14, .last = 17},
     .length = {.naive = 5, .pooled = 5},
     .layout = {.flat = 2, .free = 3, .used = 4}},
    // 0.14
    {.device_lengths = {.first = 18, .last = 18},
     .length = {.naive = 7, .pooled = 7},
     .layout = {.flat = 2, .shaped = 3, .free = 4, .used = 5}},
    // 0.15
    {.device_lengths = {.first = 18, .last = 18},
     .length = {.naive = 8, .pooled = 8},
     .layout = {.flat = 2, .shaped = 3, .free = 4, .clear = 5, .used = 6}},
    // 0.16 to 0.19
    {.device_lengths = {.first = 19, .last = 20},
     .length = {.naive = 8, .pooled = 11},
     .layout = {.flat = 2, .shaped = 3, .free = 4, .clear = 5, .used = 6, .takes_device = true}},
    // from 0.20
    {.device_lengths = {.first = 20, .last = 20},
     .length = {.naive = 10, .pooled = 13},
     .layout = {.flat = 2, .shaped = 3, .free = 6, .clear = 7, .used = 8, .takes_device = true}},
};

static const struct device_layout *device_with_length(size_t length) {
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if ((size_t)devices[i].length == length)
            return &devices[i];
    return NULL;
}

// The slot may be bound to another copy of the same function, so compare names, not addresses.
static bool holds_symbol(void *slot, const char *name, const char *name_in_0_7) {
    struct image image;
    return loaded_find((uintptr_t)slot, &image) &&
           (image_symbol(&image, name, NULL) == slot ||
            image_symbol(&image, name_in_0_7, NULL) == slot);
}

bool layout_from_base(const struct image *image, struct device_layout *layout) {
    size_t size = 0;
    void *const *base = image_symbol(image, ABI_DEVICE_VTABLE, &size);
    const struct device_layout *found = device_with_length(size / sizeof *base - VTABLE_HEAD_WORDS);
    if (!base || !found)
        return false;
    base += VTABLE_HEAD_WORDS;
    void *pure = base[FIRST_PURE_SLOT];
    // After GetAttr, the flat AllocDataSpace and FreeDataSpace must be the only pure virtual
    // methods.
    for (int slot = EARLIEST_FLAT_SLOT; slot <= found->free; slot++)
        if ((base[slot] == pure) != (slot == found->flat || slot == found->free))
            return false;
    *layout = *found;
    return holds_symbol(base[found->alloc_workspace], ABI_ALLOC_WORKSPACE,
                        ABI_ALLOC_WORKSPACE_0_7) &&
           holds_symbol(base[found->free_workspace], ABI_FREE_WORKSPACE, ABI_FREE_WORKSPACE_0_7);
}

bool layout_from_cpu(const struct image *image, void *const *vtable, struct device_layout *layout) {
    const struct device_layout *found = device_with_length((size_t)vtable_length(image, vtable));
    if (!found)
        return false;
    *layout = *found;
    int copy = found->scoped ? found->length - 1 : found->free + 1;
    return code_calls(image, vtable[found->flat], "posix_memalign") &&
           code_calls(image, vtable[found->free], "free") &&
           code_calls(image, vtable[copy], "memcpy");
}

const struct allocator_layout *layout_of_allocator(const struct device_layout *device, int length,
                                                   bool pooled) {
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (device->length >= allocators[i].device_lengths.first &&
            device->length <= allocators[i].device_lengths.last &&
            length == (pooled ? allocators[i].length.pooled : allocators[i].length.naive))
            return &allocators[i].layout;
    return NULL;
}
