// The wrapper around a kernel is an object that tvm-ffi takes for one of its own. Patch releases
// have changed what that takes, so only versions that are known to accept it get one.
#include "abi/ffi_version.h"

#include "abi/abi.h"
#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>

static atomic_bool confirmed;
static const char *_Atomic objection;

static bool is_known(struct ffi_version version) {
    return version.major == FFI_NEWEST.major && version.minor == FFI_NEWEST.minor &&
           version.patch <= FFI_NEWEST.patch;
}

// kind() and GetFunction() are pure, and GetPropertyMask() between them is not.
static bool base_agrees(void *const *vtable) {
    void *const *slots = vtable + VTABLE_HEAD_WORDS;
    return slots[MODULE_KIND] == slots[MODULE_GET_FUNCTION] &&
           slots[MODULE_KIND] != slots[MODULE_PROPERTIES];
}

void ffi_version_note_image(const struct image *image) {
    static char newer[128];
    void (*get_version)(struct ffi_version *) = image_symbol(image, "TVMFFIGetVersion", NULL);
    void *const *module_vtable = image_symbol(image, ABI_MODULE_VTABLE, NULL);
    struct ffi_version version = {0, 1, 0}; // the first release cannot say
    if (get_version)
        get_version(&version);
    if (objection)
        return;
    if (!is_known(version)) {
        snprintf(newer, sizeof newer,
                 "this tvmem knows tvm-ffi up to %u.%u.%u, and this is %u.%u.%u", FFI_NEWEST.major,
                 FFI_NEWEST.minor, FFI_NEWEST.patch, version.major, version.minor, version.patch);
        objection = newer;
    } else if (module_vtable && image_symbol(image, ABI_GET_FUNCTION, NULL) &&
               !base_agrees(module_vtable)) {
        objection = "tvm-ffi's ModuleObj has an unknown layout";
    } else if (get_version || image_symbol(image, "TVMFFIObjectDecRef", NULL)) {
        confirmed = true;
    }
}

bool ffi_version_allows_wrappers(void) {
    const char *reason = objection   ? objection
                         : confirmed ? NULL
                                     : "tvm-ffi is linked in and does not export its version";
    if (reason)
        log_warn("kernels are not wrapped, so storage has no operator: %s", reason);
    return !reason;
}
