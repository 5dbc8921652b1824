// Patches vtables and GOT entries. A vtable is patched in place and not copied, because a derived
// class's may be longer than the library can know.
#include "abi/patch.h"

#include "common/base/log.h"
#include "common/os/lock.h"
#include "common/os/os.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static int protection_at(const struct image *image, uintptr_t address) {
    const Elf64_Phdr *relro = image_segment(image, PT_GNU_RELRO);
    uintptr_t start = relro ? image->base + relro->p_vaddr : 0;
    // The loader protects whole pages only, so the tail of RELRO may be writable.
    if (relro && address >= os_round_down_to_page(start) &&
        address < os_round_down_to_page(start + relro->p_memsz))
        return PROT_READ;
    return PROT_READ | (image_holds(image, address, 1, PF_W) ? PROT_WRITE : 0) |
           (image_holds(image, address, 1, PF_X) ? PROT_EXEC : 0);
}

static bool set_writable(const struct image *image, void **word, bool writable) {
    ASSERT_LOCKED(); // or another thread could protect the page again before the write
    int protection = protection_at(image, (uintptr_t)word);
    void *page = (void *)os_round_down_to_page((uintptr_t)word);
    return (protection & PROT_WRITE) ||
           os_protect(page, os_page_bytes(), protection | (writable ? PROT_WRITE : 0));
}

struct rebinding {
    const struct image *image;
    void *target;
};

static void rebind_slot(void **slot, void *context) {
    const struct rebinding *rebinding = context;
    lock_take();
    if (set_writable(rebinding->image, slot, true)) {
        __atomic_store_n(slot, rebinding->target, __ATOMIC_RELEASE);
        set_writable(rebinding->image, slot, false);
    }
    lock_drop();
}

void patch_references(const struct image *image, const char *name, void *target) {
    image_each_slot(image, name, rebind_slot, &(struct rebinding){image, target});
}

static bool install(struct patch_set *set, const struct image *image, void **vtable,
                    const struct patch_hook hooks[PATCH_SLOTS], int value) {
    // A library that was unloaded and loaded again may come back at the same address.
    struct patch *patch = (struct patch *)patch_of(set, &vtable);
    bool fresh = !patch;
    errno = ENOSPC;
    if (fresh && set->count == PATCH_MAX)
        return false;
    bool writable = true;
    for (int i = 0; i < PATCH_SLOTS; i++)
        writable =
            writable && (!hooks[i].slot || set_writable(image, &vtable[hooks[i].slot], true));
    if (writable) {
        patch = fresh ? &set->patches[set->count] : patch;
        patch->vtable = vtable;
        patch->value = value;
        for (int i = 0; i < PATCH_SLOTS; i++)
            patch->originals[i] = hooks[i].slot ? vtable[hooks[i].slot] : NULL;
        set->count += fresh;
    }
    for (int i = 0; writable && i < PATCH_SLOTS; i++)
        if (hooks[i].slot)
            __atomic_store_n(&vtable[hooks[i].slot], hooks[i].function, __ATOMIC_RELEASE);
    for (int i = 0; i < PATCH_SLOTS; i++)
        if (hooks[i].slot)
            set_writable(image, &vtable[hooks[i].slot], false);
    return writable;
}

bool patch_install(struct patch_set *set, const struct image *image, void **vtable,
                   const struct patch_hook hooks[PATCH_SLOTS], int value) {
    lock_take();
    bool done =
        vtable[hooks[0].slot] == hooks[0].function || install(set, image, vtable, hooks, value);
    lock_drop();
    if (!done)
        log_warn("a vtable in %s cannot be patched (%s); that hook is off", image->path,
                 strerrordesc_np(errno));
    return done;
}
