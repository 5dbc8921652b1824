// Names kernels without symbols, from TVM 0.22. All of it runs inside the gate.
#pragma once

#include "common/os/image.h"

// Hooks the classes of modules in a newly loaded image.
void operators_note_image(const struct image *image);

// For the class of library modules or of the Relax VM, when its RTTI has been found.
void operators_patch(const struct image *image, void **vtable);

// Call after those two. Tells the ledger whether every kernel will be wrapped.
void operators_update_hook(const struct image *image, bool is_runtime);
