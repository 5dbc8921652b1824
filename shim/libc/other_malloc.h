// Records C++'s new and delete when they come from a malloc other than glibc's.
#pragma once

#include "common/os/image.h"

// Rebinds this image's calls, or every image's the first time. Call it as libc_calls_watch is
// called.
void other_malloc_watch(const struct image *image);
