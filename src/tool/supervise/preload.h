// Prepares the environment of a program that is to run under the shim.
#pragma once

#include "common/base/base.h"

// The shim that belongs to this binary: libtvmem.so, or with `host` the build of it that also
// records malloc and mmap. Fails if there is none.
const char *preload_library(bool host);

// Makes the directory for the notes of ledger/format/notes.h, and returns it.
// It is removed at exit. NULL if no temporary directory can be written.
const char *preload_directory(void);

// For an end that runs no exit handlers.
void preload_remove_directory(void);

// Sets LD_PRELOAD to these libraries (either may be NULL) and then to what the user had there,
// less any copy of a shim; only a sanitizer's runtime keeps its place in front. Also sets
// ASAN_OPTIONS so that a program built with ASan starts.
void preload_set(const char *shim, const char *allocator);

// Sets TVMEM_OUT to an absolute form of `pattern`.
void preload_set_output(const char *directory, const char *pattern);
