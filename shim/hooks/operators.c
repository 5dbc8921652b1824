// A module's GetFunction is hooked, and each function that it returns is wrapped: a kernel in one
// that knows its name, and a VM's function in one that counts the call.
#include "hooks/operators.h"

#include "abi/ffi_version.h"
#include "abi/values.h"
#include "arch/code.h"
#include "arch/results.h"
#include "base/hash.h"
#include "hooks/patch.h"
#include "ledger/writer.h"
#include "os/loaded.h"
#include "os/lock.h"
#include "runtime/calls.h"
#include "runtime/kernel.h"
#include "runtime/request.h"
#include "runtime/settings.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 256, MOST_DECLINED = 32 };

// The VM's shape arithmetic runs between a storage and the kernel that it is for.
#define SHAPE_FUNCTION "shape_func"

// It forwards both ways of calling: going through safe_call alone would change an exception's type.
struct wrapper {
    // tvm-ffi reads the word before an object to learn who allocated it. Zero means nobody it
    // knows.
    void *allocation_header[2];
    struct ffi_function function;
    struct ffi_function *inner;
    ledger_ref op;      // of a kernel
    uint32_t identity;  // of a VM's function, the same each time that it is looked up
    bool calls_by_name; // it runs whichever function its first argument names
};

struct arguments {
    const struct ffi_any *values;
    int32_t count;
};

static struct patch_set modules; // a VM is marked
static void *_Atomic declined[MOST_DECLINED];
static atomic_uint declined_count;

static struct wrapper *wrapper_of(void *function) {
    return (struct wrapper *)((char *)function - offsetof(struct wrapper, function));
}

// The VM asks for storage as plain bytes. The kernel's argument has the shape that users know.
static void describe(const void *context, const void *pointer, struct ledger_block *block) {
    const struct arguments *arguments = context;
    for (int32_t i = arguments->count; i-- > 0;) {
        const struct dl_tensor *tensor = values_tensor(&arguments->values[i]);
        if (!tensor || tensor->data != pointer || (uint32_t)tensor->dimensions > LEDGER_DIMENSIONS)
            continue;
        // The planner also puts a small tensor into storage that it sized for a larger one.
        if (request_bytes_of(tensor->dimensions, tensor->shape, tensor->dtype) != block->bytes)
            continue;
        block->dimensions = tensor->dimensions;
        block->dtype = tensor->dtype;
        for (int d = 0; d < LEDGER_DIMENSIONS; d++)
            block->shape[d] = d < tensor->dimensions ? tensor->shape[d] : 0;
        return;
    }
}

static void note_tensors(const struct ffi_any *values, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const struct dl_tensor *tensor = values_tensor(&values[i]);
        if (tensor)
            calls_note_tensor(tensor->device, tensor->data);
    }
}

// tvm-ffi leaves functions whose names begin like these four out of the traceback of an error.
static int ffi_call_safe(struct ffi_function *function, const struct ffi_any *values, int32_t count,
                         struct ffi_any *result) {
    const struct wrapper *wrapper = wrapper_of(function);
    KERNEL_FRAME(frame);
    kernel_enter(&frame, wrapper->op, describe, &(struct arguments){values, count});
    note_tensors(values, count);
    int status = wrapper->inner->safe_call(wrapper->inner, values, count, result);
    calls_end_kernel(status != 0);
    return status;
}

static void ffi_call_cpp(struct ffi_function *function, const struct ffi_any *values, int32_t count,
                         struct ffi_any *result) {
    const struct wrapper *wrapper = wrapper_of(function);
    KERNEL_FRAME(frame);
    kernel_enter(&frame, wrapper->op, describe, &(struct arguments){values, count});
    note_tensors(values, count);
    wrapper->inner->cpp_call(wrapper->inner, values, count, result);
    calls_end_kernel(false);
}

NOINLINE static uint32_t identity_of_call(struct ffi_function *function,
                                          const struct ffi_any *values, int32_t count) {
    const struct wrapper *wrapper = wrapper_of(function);
    if (!wrapper->calls_by_name || count < 1)
        return wrapper->identity;
    struct array_body name = values_text(&values[0]);
    return (uint32_t)hash_bytes(wrapper->identity, name.data, name.size);
}

static int ffi_call_safe_vm(struct ffi_function *function, const struct ffi_any *values,
                            int32_t count, struct ffi_any *result) {
    struct ffi_function *inner = wrapper_of(function)->inner;
    CALLS_VM_FRAME(frame, identity_of_call(function, values, count));
    return inner->safe_call(inner, values, count, result);
}

static void ffi_call_cpp_vm(struct ffi_function *function, const struct ffi_any *values,
                            int32_t count, struct ffi_any *result) {
    struct ffi_function *inner = wrapper_of(function)->inner;
    CALLS_VM_FRAME(frame, identity_of_call(function, values, count));
    inner->cpp_call(inner, values, count, result);
}

static void delete_wrapper(struct ffi_object *object, int flags) {
    struct wrapper *wrapper = wrapper_of(object);
    if (flags & FFI_DELETE_CONTENT)
        values_release(&wrapper->inner->header);
    if (flags & FFI_DELETE_SPACE)
        free(wrapper);
}

// Optional<Function> is one pointer, except in a few releases of tvm-ffi, where it is an Any cell.
// `vm` is NULL for a kernel.
static void wrap(void *result, const void *name_reference, const void *vm) {
    struct ffi_function **slot = result;
    if ((uintptr_t)*slot == FFI_FUNCTION)
        slot = (struct ffi_function **)&((struct ffi_any *)result)->pointer;
    struct ffi_function *inner = *slot;
    if ((uintptr_t)inner < LEAST_PAGE_BYTES || inner->header.type != FFI_FUNCTION ||
        inner->safe_call == ffi_call_safe || inner->safe_call == ffi_call_safe_vm)
        return;
    char name[LONGEST_NAME];
    values_string(name_reference, name, sizeof name);
    bool is_kernel = name[0] && strncmp(name, SHAPE_FUNCTION, strlen(SHAPE_FUNCTION)) != 0;
    struct wrapper *wrapper = is_kernel ? malloc(sizeof *wrapper) : NULL;
    if (!wrapper)
        return;
    struct ffi_object header = {FFI_ONE_STRONG + FFI_ONE_WEAK, FFI_FUNCTION, 0, delete_wrapper};
    struct ffi_function function =
        vm ? (struct ffi_function){header, ffi_call_safe_vm, ffi_call_cpp_vm}
           : (struct ffi_function){header, ffi_call_safe, ffi_call_cpp};
    if (!inner->cpp_call)
        function.cpp_call = NULL;
    *wrapper = (struct wrapper){.function = function, .inner = inner};
    if (vm) {
        wrapper->identity = (uint32_t)hash_bytes((uintptr_t)vm, name, strlen(name));
        wrapper->calls_by_name = strcmp(name, "invoke_stateful") == 0;
    } else {
        wrapper->op = kernel_name(name);
        ledger_add_hook(HOOK_OPERATORS);
    }
    *slot = &wrapper->function;
}

typedef void *get_function_method(void *result, void *self, const void *name);

RESULT_FUNCTION void *operators_get_function(void *result, void *self, const void *name) {
    const struct patch *patch = patch_of(&modules, self);
    RESULT_CALL(get_function_method, patch->originals[0], result, self, name);
    if (settings_active() && !lock_reentered() && ffi_version_allows_wrappers())
        wrap(result, name, patch->mark ? self : NULL);
    return result;
}
RESULT_ENTRY(hook_get_function, operators_get_function);

// The JIT's module has no RTTI, so modules are told apart by what kind() returns. That also shows
// that the vtable begins as expected.
void operators_patch(const struct image *image, void **vtable) {
    if (!settings()->operators)
        return;
    bool is_vm = code_returns_text(image, vtable[MODULE_KIND], "relax.VirtualMachine");
    if (is_vm || code_returns_text(image, vtable[MODULE_KIND], "library") ||
        code_returns_text(image, vtable[MODULE_KIND], "llvm"))
        patch_install(&modules, image, vtable,
                      (struct patch_hook[PATCH_SLOTS]){{MODULE_GET_FUNCTION, hook_get_function}},
                      is_vm);
}

static void adopt(void *self) {
    void **vtable = *(void ***)self;
    for (size_t i = 0; i < MOST_DECLINED; i++)
        if (declined[i] == vtable)
            return;
    if (lock_reentered())
        return;
    struct image image;
    if (loaded_find((uintptr_t)vtable, &image))
        operators_patch(&image, vtable);
    if (!patch_of(&modules, self))
        declined[declined_count++ % MOST_DECLINED] = vtable;
}

void operators_adopt(void *module) {
    if (settings_active() && settings()->operators && !patch_of(&modules, module) &&
        ffi_version_allows_wrappers())
        adopt(module);
}
