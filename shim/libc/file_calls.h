// Hooks the libc calls that fill a file without the kernel counting a write: fallocate and mmap.
// `tvmem run` needs their sizes to tell the run's files on tmpfs from another program's. Rebind
// them in every process under the tool.
#pragma once

#include "libc/interposed.h"

struct rebound_calls file_calls_of_fallocate(void);

// For libtvmem.so alone. In libtvmem-host.so these would bypass its exported mmap, which calls
// file_calls_note_mapping instead.
struct rebound_calls file_calls_of_mmap(void);

// Takes mmap's result and arguments, and returns the result.
void *file_calls_note_mapping(void *start, size_t size, int protection, int flags);
