// The layouts of TVM 0.7 to 0.27, and the checks that pick one.
#include "abi/layout.h"

#include "abi/abi.h"
#include "arch/code.h"
#include "hooks/patch.h"
#include "os/loaded.h"

enum { FIRST_PURE_SLOT = 2, EARLIEST_FLAT_SLOT = 4, POOL_EXTRA_SLOTS = 3 };

static const struct device_layout devices[] = {
    {14, 4, 0, 5, 12, 13}, // 0.7
    {17, 5, 6, 7, 14, 15}, // 0.8 to 0.13
    {18, 6, 7, 8, 15, 16}, // 0.14, 0.15
    {19, 6, 7, 8, 16, 17}, // 0.16, 0.17
    {20, 6, 7, 8, 16, 17}, // from 0.18
};

static const struct {
    int first_device_length, last_device_length, length, pooled_length;
    struct allocator_layout layout;
} allocators[] = {
    {14, 17, 5, 5, {2, 0, 3, 0, 4, false}},                     // 0.7 to 0.13
    {18, 18, 7, 7, {2, 3, 4, 0, 5, false}},                     // 0.14
    {18, 18, 8, 8, {2, 3, 4, 5, 6, false}},                     // 0.15
    {19, 20, 8, 8 + POOL_EXTRA_SLOTS, {2, 3, 4, 5, 6, true}},   // 0.16 to 0.19
    {20, 20, 10, 10 + POOL_EXTRA_SLOTS, {2, 3, 6, 7, 8, true}}, // from 0.20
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
    // AllocDataSpace is the first pure method after GetAttr, and only its overload is not.
    for (int slot = EARLIEST_FLAT_SLOT; slot <= found->free; slot++)
        if ((base[slot] == pure) != (slot == found->flat || slot == found->free))
            return false;
    *layout = *found;
    return holds_symbol(base[found->alloc_workspace], ABI_ALLOC_WORKSPACE,
                        ABI_ALLOC_WORKSPACE_0_7) &&
           holds_symbol(base[found->free_workspace], ABI_FREE_WORKSPACE, ABI_FREE_WORKSPACE_0_7);
}

bool layout_from_cpu(const struct image *image, void *const *vtable, struct device_layout *layout) {
    const struct device_layout *found =
        device_with_length((size_t)patch_vtable_length(image, vtable));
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
        if (device->length >= allocators[i].first_device_length &&
            device->length <= allocators[i].last_device_length &&
            length == (pooled ? allocators[i].pooled_length : allocators[i].length))
            return &allocators[i].layout;
    return NULL;
}
