// Looks at loaded images, and hooks what they hold of TVM.
#pragma once

#include "hooks/originals.h"

void inspect_image(const struct image *image);

// The definition that an exported symbol hides, or NULL if there is none. A runtime that gave no
// notice when it was loaded is inspected now.
void *inspect_original(enum original which);
