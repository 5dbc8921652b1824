// Finds TVM's own definitions by searching the loaded images. RTLD_NEXT would miss a runtime that
// was opened RTLD_LOCAL.
#include "hooks/originals.h"

#include "abi/abi.h"
#include "abi/patch.h"
#include "common/base/log.h"
#include "common/os/loaded.h"

#include <dlfcn.h>

static void *_Atomic originals[ORIGINAL_COUNT];

static const char *const names[ORIGINAL_COUNT] = {
    [ORIGINAL_GET] = ABI_GET,
    [ORIGINAL_GET_0_7] = ABI_GET_0_7,
    [ORIGINAL_ALLOC_WORKSPACE] = "TVMBackendAllocWorkspace",
    [ORIGINAL_FREE_WORKSPACE] = "TVMBackendFreeWorkspace",
    [ORIGINAL_PARALLEL_LAUNCH] = "TVMBackendParallelLaunch",
    [ORIGINAL_ALLOC_DATA] = "TVMDeviceAllocDataSpace",
    [ORIGINAL_ALLOC_SCOPED] = "TVMDeviceAllocDataSpaceWithScope",
    [ORIGINAL_FREE_DATA] = "TVMDeviceFreeDataSpace",
    [ORIGINAL_GET_ALLOCATOR] = ABI_GET_ALLOCATOR,
    [ORIGINAL_GET_ALLOCATOR_0_8] = ABI_GET_ALLOCATOR_0_8,
    [ORIGINAL_GET_ALLOCATOR_0_7] = ABI_GET_ALLOCATOR_0_7,
};

static atomic_uint defined_twice; // a bit per symbol
static atomic_uint absent;        // a bit per symbol not found since the last runtime loaded

static void refresh(void) {
    for (enum original i = 0; i < ORIGINAL_COUNT; i++)
        originals[i] = loaded_first(names[i], NULL);
}

void *originals_known(enum original which) {
    return originals[which];
}

bool originals_worth_searching(enum original which) {
    return !(absent & 1U << which);
}

bool originals_search(enum original which, struct image *image) {
    if (loaded_first(names[which], image))
        return true;
    absent |= 1U << which;
    return false;
}

// Binds the image's references as the loader would have without the library.
static void rebind(const struct image *image, enum original which) {
    if (!image_symbol(image, names[which], NULL) && !image_imports(image, names[which]))
        return;
    void *target = dlsym(RTLD_NEXT, names[which]);
    if (!target) {
        dlerror();
        target = loaded_resolve(image, names[which]);
    }
    if (!target || target == originals[which])
        return;
    patch_references(image, names[which], target);
    if (which == ORIGINAL_ALLOC_WORKSPACE)
        log_note(
            "this process has more than one TVM runtime; each keeps its own functions, and their "
            "figures are added together");
}

bool originals_note_image(const struct image *image) {
    bool runtime = false;
    for (enum original i = 0; i < ORIGINAL_COUNT; i++) {
        void *definition = image_symbol(image, names[i], NULL);
        if (!definition)
            continue;
        if (!runtime)
            refresh();
        runtime = true;
        absent = 0;
        if (definition != originals[i])
            defined_twice |= 1U << i;
    }
    for (enum original i = 0; i < ORIGINAL_COUNT; i++)
        if (defined_twice & 1U << i)
            rebind(image, i);
    return runtime;
}
