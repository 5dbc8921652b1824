// Inspects loaded images, and hooks the parts of TVM that they contain.
#pragma once

#include "hooks/originals.h"

void inspect_image(const struct image *image);

// TVM's own definition of a symbol that the library interposes, or NULL if there is none. A runtime
// that was not noticed when it was loaded is inspected now.
void *inspect_original(enum original which);
