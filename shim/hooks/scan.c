// Goes through an image's constant data word by word, looking for the start of a vtable.
#include "hooks/scan.h"

#include "abi/abi.h"
#include "abi/vtable.h"
#include "common/os/loaded.h"
#include "hooks/device.h"
#include "hooks/operators.h"
#include "hooks/storage.h"
#include "ledger/write/writer.h"
#include "preload/lifecycle/recording.h"
#include "preload/state/settings.h"

#include <string.h>

enum { MAX_FOUND = 32, LONGEST_NAME = 128 };

struct found {
    void **cpu;
    void **others[MAX_FOUND];
    size_t other_count;
};

// In a shared object a type_info needs relocation, and so lies in a writable segment. Pointers to
// anywhere else are not followed, since reading code pages would make them resident.
static const char *name_at(const struct image *image, void *const *type) {
    if ((uintptr_t)type % sizeof *type ||
        !image_holds(image, (uintptr_t)type, 2 * sizeof *type, image->base ? PF_W : PF_R))
        return NULL;
    const char *name = type[TYPE_INFO_NAME];
    bool whole = image_holds(image, (uintptr_t)name, LONGEST_NAME, PF_R);
    return whole && strncmp(name, ABI_CLASS_PREFIX, strlen(ABI_CLASS_PREFIX)) == 0 &&
                   memchr(name, 0, LONGEST_NAME)
               ? name
               : NULL;
}

static bool is_device(void *const *vtable, const char *name) {
    // Devices derive directly from DeviceAPI. Testing the name first saves looking up the base of
    // every class.
    return (strstr(name, "DeviceAPIE") || strstr(name, "WorkspaceE")) &&
           strcmp(vtable_class_name(vtable, 1), ABI_CLASS_DEVICE_API) == 0;
}

// A vtable starts with a zero and a pointer to its type_info, followed by pointers to code.
static void scan_segment(const struct image *image, const Elf64_Phdr *segment,
                         struct found *found) {
    uintptr_t start = round_up(image->base + segment->p_vaddr, sizeof(void *));
    void **end = (void **)(image->base + segment->p_vaddr + segment->p_filesz) - VTABLE_HEAD_WORDS;
    for (void **word = (void **)start; word + 1 <= end; word++) {
        if (word[0] || !word[1] || !word[2] || !image_holds(image, (uintptr_t)word[2], 1, PF_X))
            continue;
        void **vtable = word + VTABLE_HEAD_WORDS;
        const char *name = name_at(image, vtable[VTABLE_TYPE_INFO]);
        if (!name)
            continue;
        if (strcmp(name, ABI_CLASS_CPU) == 0)
            found->cpu = vtable;
        else if (strcmp(name, ABI_CLASS_LIBRARY_MODULE) == 0 || strcmp(name, ABI_CLASS_VM) == 0)
            operators_patch(image, vtable);
        else if (found->other_count < MAX_FOUND &&
                 (storage_is_allocator(name) || is_device(vtable, name)))
            found->others[found->other_count++] = vtable;
    }
}

// Some linkers, as on AArch64, keep constants in one segment with the code.
static bool holds_constants(const struct image *image, const Elf64_Phdr *segment) {
    const Elf64_Phdr *tables = image_segment(image, PT_GNU_EH_FRAME);
    return segment->p_type == PT_LOAD &&
           (segment->p_flags == PF_R ||
            (tables && tables->p_vaddr - segment->p_vaddr < segment->p_memsz));
}

static bool may_hold_runtime(const struct image *image) {
    return image_imports(image, "posix_memalign") ||
           (!image->path[0] && image_symbol(image, "posix_memalign", NULL));
}

static void scan_segments(const struct image *image, struct found *found) {
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        // Vtables need relocation, and so lie in RELRO, except in a program without PIE.
        bool constant = !image->base && holds_constants(image, segment);
        bool unprotected = segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
                           !image_segment(image, PT_GNU_RELRO);
        if (segment->p_type == PT_GNU_RELRO || constant || unprotected)
            scan_segment(image, segment, found);
    }
}

static void note_missed_device(const struct image *image) {
    device_warn_unknown(image);
    ledger_withhold_data_hooks();
}

static void patch_device(const struct image *image, void **vtable,
                         const struct device_layout *layout) {
    device_patch(image, vtable, layout);
    if (!loaded_self_holds((uintptr_t)vtable[layout->free]))
        note_missed_device(image);
}

static void patch_runtime(const struct image *image, const struct found *found) {
    struct device_layout layout;
    bool exported = image_symbol(image, ABI_DEVICE_VTABLE, NULL);
    if (!(exported ? layout_from_base(image, &layout)
                   : layout_from_cpu(image, found->cpu, &layout))) {
        note_missed_device(image);
        return;
    }
    if (!exported)
        ledger_add_hook(HOOK_RTTI);
    if (found->cpu)
        patch_device(image, found->cpu, &layout);
    for (size_t i = 0; i < found->other_count; i++) {
        if (storage_is_allocator(vtable_class_name(found->others[i], 0)))
            storage_patch(image, found->others[i], &layout);
        else
            patch_device(image, found->others[i], &layout);
    }
}

// Patches a device's own shared object, such as CUDA's. The hook of DeviceAPI::Get would find its
// class only if it belongs to the first runtime.
static void patch_backend(const struct image *image, const struct found *found) {
    struct device_layout layout;
    if (!device_layout_of(loaded_resolve(image, ABI_DEVICE_VTABLE), &layout))
        return;
    for (size_t i = 0; i < found->other_count; i++)
        if (!storage_is_allocator(vtable_class_name(found->others[i], 0)))
            patch_device(image, found->others[i], &layout);
}

bool scan_image(const struct image *image) {
    bool is_backend = image_imports(image, ABI_DEVICE_TYPE_INFO);
    // A shared object that exports the base vtable is a runtime even if TVM renames the CPU's
    // class. The program itself is not: it may only hold a copy of that vtable.
    bool exports_base = image->path[0] && image_symbol(image, ABI_DEVICE_VTABLE, NULL);
    struct found found = {0};
    // Scanning every library would touch hundreds of MiB in a large process.
    if (is_backend || may_hold_runtime(image) || image_symbol(image, ABI_MODULE_VTABLE, NULL))
        scan_segments(image, &found);
    bool is_runtime = found.cpu || exports_base;
    if (is_runtime)
        recording_begin();
    if (settings_active() && is_runtime)
        patch_runtime(image, &found);
    else if (settings_active() && is_backend)
        patch_backend(image, &found);
    return is_runtime;
}
