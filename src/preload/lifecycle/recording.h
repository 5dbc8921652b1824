// One process's recording, from its settings to its last sample.
#pragma once

#include "common/os/image.h"

// The sink behind common/base/log.h: prints the shim's messages, and files its warnings in the
// ledger.

// What happens when a thread that has used TVM ends.

// Prints and creates nothing: most processes that inherit the preload never load TVM.
// `with_host`: this build of the library interposes malloc and mmap.
void recording_prepare(bool with_host);

// A Python program may load its weights before it imports TVM. So with the host recorded, that
// begins at once, in memory alone.
void recording_begin_early(void);

// TVM is here: makes the ledger. Repeated calls do nothing.
void recording_begin(void);

// tvm-ffi is here. Until TVM is too, only the host's memory can be recorded.
void recording_begin_for_ffi(void);

// Looks for a Python interpreter; recording_begin does too.
void recording_find_python(void);

// A library has been loaded, so addresses may mean other code from now on.
void recording_note_load(const struct image *image);

// Marks a normal exit, and prints the report unless `tvmem run` or an ancestor will.
void recording_finish(int status);

// The process leaves by _exit, perhaps from a signal handler.
void recording_note_exit_now(int status);

void recording_before_fork(void);
void recording_after_fork(bool child);
