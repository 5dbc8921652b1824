// Reads TVM's strings, shapes and tensors. The layout is recognized from the value itself, so the
// caller need not know TVM's version.
#pragma once

#include "abi/abi.h"

// Copies the String or Optional<String> at `reference`, cut to fit; "" if absent or not understood.
void values_string(const void *reference, char *out, size_t size);

// The text of a std::string from libstdc++ or libc++; NULL if it is not understood.
const char *values_std_string(const void *string);

// The Shape or ShapeTuple at `reference`. Returns the number of dimensions, or -1.
int values_shape(const void *reference, const int64_t **shape);

// Empty unless the value is a string.
struct array_body values_text(const struct ffi_any *value);

// NULL unless the value is a tensor.
const struct dl_tensor *values_tensor(const struct ffi_any *value);
