// A kernel's wrapper records the kernel's name and tensors. A VM function's wrapper counts calls.
//
// TVMFFIFunctionCreate makes the function object, and passes our context to its safe_call. C++
// callers use cpp_call instead, if there is one. The wrapper sets that too, since going through
// safe_call would change the type of an exception.
#include "hooks/wrapper.h"

#include "abi/values.h"
#include "common/base/hash.h"
#include "preload/kernels/kernel.h"
#include "preload/track/calls.h"
#include "preload/track/request.h"

#include <stdlib.h>
#include <string.h>

// Given this argument count, a wrapper's safe_call returns its context and calls nothing.
enum { ASK_FOR_CONTEXT = -1 };

struct wrapper {
    struct ffi_function *inner;
    const struct ffi *ffi;
    ledger_ref op;      // of a kernel
    uint32_t identity;  // of a VM's function, the same each time that it is looked up
    bool calls_by_name; // it runs whichever function its first argument names
};

struct arguments {
    const struct ffi_any *values;
    int32_t count;
};

static int give_context(void *wrapper, struct ffi_any *result) {
    result->pointer = wrapper;
    return 0;
}

// cpp_call receives only the function object, and only tvm-ffi knows where in it the context is.
static const struct wrapper *wrapper_of(struct ffi_function *function) {
    struct ffi_any answer = {0};
    function->safe_call(function, NULL, ASK_FOR_CONTEXT, &answer);
    return answer.pointer;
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

UNWINDING_HANDLER(wrapper_unwinding, (calls_end_kernel(true), kernel_abandon()))

// tvm-ffi leaves functions whose names begin with ffi_call_ out of the traceback of an error.
NOINLINE static int ffi_call_kernel(const struct wrapper *wrapper, const struct ffi_any *values,
                                    int32_t count, struct ffi_any *result) {
    KERNEL_FRAME_WITH(frame, wrapper_unwinding);
    kernel_enter(&frame, wrapper->op, describe, &(struct arguments){values, count});
    note_tensors(values, count);
    int status = wrapper->inner->safe_call(wrapper->inner, values, count, result);
    calls_end_kernel(status != 0);
    return status;
}

static int ffi_call_safe_kernel(void *wrapper, const struct ffi_any *values, int32_t count,
                                struct ffi_any *result) {
    return count == ASK_FOR_CONTEXT ? give_context(wrapper, result)
                                    : ffi_call_kernel(wrapper, values, count, result);
}

static void ffi_call_cpp_kernel(struct ffi_function *function, const struct ffi_any *values,
                                int32_t count, struct ffi_any *result) {
    const struct wrapper *wrapper = wrapper_of(function);
    KERNEL_FRAME_WITH(frame, wrapper_unwinding);
    frame.from_cpp = true;
    kernel_enter(&frame, wrapper->op, describe, &(struct arguments){values, count});
    note_tensors(values, count);
    wrapper->inner->cpp_call(wrapper->inner, values, count, result);
    calls_end_kernel(false);
}

NOINLINE static uint32_t identity_of_call(const struct wrapper *wrapper,
                                          const struct ffi_any *values, int32_t count) {
    if (!wrapper->calls_by_name || count < 1)
        return wrapper->identity;
    struct array_body name = values_text(&values[0]);
    return (uint32_t)hash_bytes(wrapper->identity, name.data, name.size);
}

NOINLINE static int ffi_call_vm(const struct wrapper *wrapper, const struct ffi_any *values,
                                int32_t count, struct ffi_any *result) {
    CALLS_VM_FRAME(frame, identity_of_call(wrapper, values, count));
    return wrapper->inner->safe_call(wrapper->inner, values, count, result);
}

static int ffi_call_safe_vm(void *wrapper, const struct ffi_any *values, int32_t count,
                            struct ffi_any *result) {
    return count == ASK_FOR_CONTEXT ? give_context(wrapper, result)
                                    : ffi_call_vm(wrapper, values, count, result);
}

static void ffi_call_cpp_vm(struct ffi_function *function, const struct ffi_any *values,
                            int32_t count, struct ffi_any *result) {
    const struct wrapper *wrapper = wrapper_of(function);
    CALLS_VM_FRAME(frame, identity_of_call(wrapper, values, count));
    wrapper->inner->cpp_call(wrapper->inner, values, count, result);
}

static void destroy(void *context) {
    struct wrapper *wrapper = context;
    if (wrapper->inner)
        wrapper->ffi->release(wrapper->inner);
    free(wrapper);
}

bool wrapper_put(const struct ffi *ffi, struct ffi_function **function, const char *name,
                 const void *vm) {
    struct ffi_function *inner = *function;
    if (inner->cpp_call == ffi_call_cpp_kernel || inner->cpp_call == ffi_call_cpp_vm)
        return true;
    struct wrapper *wrapper = malloc(sizeof *wrapper);
    if (!wrapper)
        return false;
    *wrapper = (struct wrapper){.ffi = ffi};
    struct ffi_function *made = NULL;
    if (ffi->create(wrapper, vm ? ffi_call_safe_vm : ffi_call_safe_kernel, destroy, &made) != 0) {
        free(wrapper);
        return false;
    }
    if (made->header.type != FFI_FUNCTION || wrapper_of(made) != wrapper) {
        ffi->release(made);
        return false;
    }
    wrapper->inner = inner;
    if (vm) {
        wrapper->identity = (uint32_t)hash_bytes((uintptr_t)vm, name, strlen(name));
        wrapper->calls_by_name = strcmp(name, "invoke_stateful") == 0;
    } else {
        wrapper->op = kernel_name(name);
    }
    if (inner->cpp_call)
        made->cpp_call = vm ? ffi_call_cpp_vm : ffi_call_cpp_kernel;
    *function = made;
    return true;
}
