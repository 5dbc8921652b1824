// A stand-in for a library of kernels. Its one kernel does nothing, so a call costs only the call.
#include <stdint.h>

int __tvm_ffi_empty(void *module, const void *arguments, int32_t count, void *result) {
    return 0;
}
