// Missing from the wheel, like io.h. tensor.h needs only the endian helpers from it.
#pragma once

#include <tvm/ffi/endian.h>
