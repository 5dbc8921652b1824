// Says whether the tvm-ffi in this process is one whose objects the shim can make.
#pragma once

#include "os/image.h"

void ffi_version_note_image(const struct image *image);

// Warns when it returns false.
bool ffi_version_allows_wrappers(void);
