// Starts the recording of a process, and takes it through library loads, thread exits, forks and
// the exit.
#pragma once

#include "common/os/image.h"

// Prints and creates nothing: most processes that inherit the preload never load TVM.
// `with_host`: this build of the library interposes malloc and mmap.
void recording_prepare(bool with_host);

// A Python program may load its weights before it imports TVM. So in the build that records the
// host, this starts recording at once, to a ledger that has no file yet.
void recording_begin_early(void);

// Call when TVM has been loaded. Makes the ledger; repeated calls do nothing.
void recording_begin(void);

// Call when tvm-ffi has been loaded. Until TVM is too, only the host's memory can be recorded.
void recording_begin_for_ffi(void);

// Looks for a Python interpreter; recording_begin does too.
void recording_find_python(void);

// Call when a library has been loaded. Drops what is cached by code address.
void recording_note_load(const struct image *image);

// Marks a normal exit, and prints the report unless `tvmem run` or an ancestor will.
void recording_finish(int status);

// Call when the process leaves by _exit, perhaps from a signal handler.
void recording_note_exit_now(int status);

void recording_before_fork(void);
void recording_after_fork(bool child);
