// Stands in for the header of glibc 2.32. The flag is used if the glibc at run time has it, and
// otherwise every process counts as threaded.
#pragma once

extern char __libc_single_threaded __attribute__((weak)); // NOLINT: glibc's name

#define __libc_single_threaded (&__libc_single_threaded && __libc_single_threaded) // NOLINT
