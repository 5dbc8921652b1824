// Reads TVM's values. A reference is either an object pointer or an `Any` cell, and its first word
// tells which: a pointer is aligned, while the type indices that can start a cell here are odd.
#include "abi/values.h"

#include "common/os/os.h"

#include <string.h>

struct array_body values_text(const struct ffi_any *value) {
    switch (value->type) {
    case FFI_RAW_STRING:
        return (struct array_body){value->pointer, strlen(value->pointer)};
    case FFI_SMALL_STRING:
        return (struct array_body){value->small, min_u64(value->small_length, sizeof value->small)};
    case FFI_STRING:
        return *(const struct array_body *)((const struct ffi_object *)value->pointer + 1);
    default:
        return (struct array_body){"", 0};
    }
}

static struct array_body string_body(const void *reference) {
    const struct legacy_object *object = *(const struct legacy_object *const *)reference;
    if ((uintptr_t)object % _Alignof(struct legacy_object))
        return values_text(reference);
    if (object && (object->type == LEGACY_STRING || object->type == FFI_STRING))
        return *(const struct array_body *)(object + 1);
    return (struct array_body){"", 0};
}

void values_string(const void *reference, char *out, size_t size) {
    struct array_body body = string_body(reference);
    size = min_u64(body.size, size - 1);
    if (size)
        memcpy(out, body.data, size);
    out[size] = '\0';
}

// A pointer's bytes do not pass this test, except for one in thousands that looks like an empty
// string.
static bool is_short_llvm_string(const char *bytes) {
    size_t length = (uint8_t)bytes[0] >> 1;
    if (length > LLVM_STRING_MAX_INLINE)
        return false;
    for (size_t i = 1; i <= length; i++)
        if (bytes[i] < ' ' || bytes[i] > '~')
            return false;
    return bytes[1 + length] == '\0';
}

const char *values_std_string(const void *string) {
    const char *const *words = string;
    const char *bytes = string;
    if (words[0] == bytes + GNU_STRING_INLINE_AT)
        return words[0];
    bool is_long_llvm_string = bytes[0] & 1;
    if (!is_long_llvm_string && is_short_llvm_string(bytes))
        return bytes + 1;
    const char *text = words[is_long_llvm_string ? LLVM_STRING_POINTER_WORD : 0];
    return os_readable((uintptr_t)text) ? text : NULL;
}

int values_shape(const void *reference, const int64_t **shape) {
    const struct ffi_object *object = *(const struct ffi_object *const *)reference;
    if (!object)
        return -1;
    // The old header has its deleter where the new one has its type, which tells the two apart.
    const void *after = object + 1;
    if (object->type != FFI_SHAPE || object->padding)
        after = (const struct legacy_object *)object + 1;
    const struct array_body *body = after;
    *shape = body->data;
    return body->size <= LEDGER_DIMENSIONS ? (int)body->size : -1;
}

const struct dl_tensor *values_tensor(const struct ffi_any *value) {
    if (value->type == FFI_TENSOR)
        return (const struct dl_tensor *)((const struct ffi_object *)value->pointer + 1);
    return value->type == FFI_TENSOR_POINTER ? value->pointer : NULL;
}
