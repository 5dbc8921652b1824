// Finds a tvm-ffi whose interface the shim knows, and has it make function objects.
#pragma once

#include "abi/abi.h"
#include "common/os/image.h"

struct ffi {
    int (*create)(void *context, ffi_safe_call *, void (*destroy)(void *), struct ffi_function **);
    int (*release)(struct ffi_function *);
};

// Checks what a newly loaded image holds of tvm-ffi.
void ffi_note_image(const struct image *image);

// Why no tvm-ffi in this process may be used, or NULL.
const char *ffi_objection(void);

// The number of the tvm-ffi that the image's code calls, or -1 if it is absent or hidden. Call
// inside the gate.
int ffi_find(const struct image *image);
const struct ffi *ffi_at(int number);

// Visits the vtables of the image's subclasses of ModuleObj, with or without RTTI. It misses those
// that the linker has bound to a hidden tvm-ffi. Call inside the gate.
void ffi_each_module_class(const struct image *image,
                           void (*visit)(const struct image *, void **vtable));

// The word of an Optional<Function> that points at the function, or holds NULL for none. Returns
// NULL if the value has an unknown form.
struct ffi_function **ffi_optional_function(void *optional);
