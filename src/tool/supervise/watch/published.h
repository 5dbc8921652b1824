// Keeps the watch's memory in a memfd, where another tvmem can copy it while the command runs.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

// Zeroed memory, or NULL. `file` is for the caller to close. It is -1 if no memfd can be had, and
// the memory is then private.
void *published_map(uint64_t run, size_t size, int *file);

// Copies the first `wanted` bytes of what was mapped for this run and size. Returns the process
// that keeps it, or 0.
pid_t published_copy(uint64_t run, size_t size, void *copy, size_t wanted);
