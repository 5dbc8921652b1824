// Goes through an image's constant data word by word, looking for what opens a vtable.
#include "hooks/scan.h"

#include "abi/abi.h"
#include "abi/vtable.h"
#include "hooks/device.h"
#include "hooks/operators.h"
#include "hooks/storage.h"
#include "ledger/writer.h"
#include "runtime/recording.h"
#include "runtime/settings.h"

#include <string.h>

enum { MOST_FOUND = 32, LONGEST_NAME = 128 };

struct found {
    void **cpu;
    void **others[MOST_FOUND];
    size_t other_count;
};

static const char *name_at(const struct image *image, void *const *type) {
    if ((uintptr_t)type % sizeof *type ||
        !image_holds(image, (uintptr_t)type, 2 * sizeof *type, PF_R))
        return NULL;
    const char *name = type[TYPE_INFO_NAME];
    bool whole = image_holds(image, (uintptr_t)name, LONGEST_NAME, PF_R);
    return whole && strncmp(name, ABI_CLASS_PREFIX, strlen(ABI_CLASS_PREFIX)) == 0 &&
                   memchr(name, 0, LONGEST_NAME)
               ? name
               : NULL;
}

static bool is_device(void *const *vtable, const char *name) {
    // These derive from DeviceAPI directly, and the name check spares a search for every class.
    return (strstr(name, "DeviceAPIE") || strstr(name, "WorkspaceE")) &&
           strcmp(vtable_class_name(vtable, 1), ABI_CLASS_DEVICE_API) == 0;
}

// A vtable opens with a zero, a pointer to its type_info, and then code.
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
        else if (found->other_count < MOST_FOUND &&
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

void scan_image(const struct image *image) {
    // Scanning every library would touch hundreds of MiB in a large process.
    if (!image_imports(image, "posix_memalign") && !image_symbol(image, ABI_MODULE_VTABLE, NULL) &&
        (image->path[0] || !image_symbol(image, "posix_memalign", NULL)))
        return;
    struct found found = {0};
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        // Vtables need relocation, and so lie in RELRO, except in a program without PIE.
        bool constant = !image->base && holds_constants(image, segment);
        bool unprotected = segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
                           !image_segment(image, PT_GNU_RELRO);
        if (segment->p_type == PT_GNU_RELRO || constant || unprotected)
            scan_segment(image, segment, &found);
    }
    if (!found.cpu)
        return;
    recording_begin();
    if (!settings_active())
        return;
    struct device_layout layout;
    bool exported = image_symbol(image, ABI_DEVICE_VTABLE, NULL);
    if (!(exported ? layout_from_base(image, &layout)
                   : layout_from_cpu(image, found.cpu, &layout))) {
        device_warn_unknown(image);
        return;
    }
    if (!exported)
        ledger_add_hook(HOOK_RTTI);
    device_patch(image, found.cpu, &layout);
    for (size_t i = 0; i < found.other_count; i++) {
        if (storage_is_allocator(vtable_class_name(found.others[i], 0)))
            storage_patch(image, found.others[i], &layout);
        else
            device_patch(image, found.others[i], &layout);
    }
}
