// Learns the names of kernels without needing symbols, from TVM 0.22 on. Call these functions
// inside the fork barrier.
#pragma once

#include "common/os/image.h"

// Hooks the module classes in a newly loaded image.
void operators_note_image(const struct image *image);

// Hooks the class of library modules or of the Relax VM, once it has been found by its RTTI.
void operators_patch(const struct image *image, void **vtable);

// Call after the two functions above. Records in the ledger whether every kernel will be wrapped.
void operators_update_hook(const struct image *image, bool is_runtime);
