// Finds vtables by the class names in their RTTI, and has them patched. This reaches a runtime that
// is linked statically or hidden, where there is no symbol to interpose.
#pragma once

#include "common/os/image.h"

// Returns whether the image holds a runtime.
bool scan_image(const struct image *image);
