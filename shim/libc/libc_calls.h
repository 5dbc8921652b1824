// Has the program's calls that set limits, handle SIGBUS, or start and end processes tell the shim.
#pragma once

#include "common/os/image.h"

// Rebinds this image's calls; the first time, every image's. Call only during a load, when all
// are fully relocated.
void libc_calls_watch(const struct image *image);
