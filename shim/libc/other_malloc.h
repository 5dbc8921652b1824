// Has C++'s new and delete recorded when they are those of a malloc other than glibc's.
#pragma once

#include "common/os/image.h"

// As libc_calls_watch.
void other_malloc_watch(const struct image *image);
