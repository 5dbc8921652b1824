// Prepares the environment of a program that is to run with the library preloaded.
#pragma once

#include "common/base/base.h"

// The path of the library that belongs to this binary: libtvmem.so, or with `host` the build that
// also records malloc and mmap. Exits with an error if there is none.
const char *preload_library(bool host);

// Makes the directory for the notes of ledger/format/notes.h, and returns it.
// It is removed at exit. NULL if no temporary directory can be written.
const char *preload_directory(void);

// For ways of exiting that run no atexit handlers.
void preload_remove_directory(void);

// Sets LD_PRELOAD to these two (either may be NULL), followed by what the user had there, less any
// copy of tvmem's library. Only a sanitizer's runtime keeps its place in front. Also sets
// ASAN_OPTIONS so that a program built with ASan starts.
void preload_set(const char *library, const char *allocator);

// Sets TVMEM_OUT to an absolute form of `pattern`.
void preload_set_output(const char *directory, const char *pattern);
