// Takes the arguments off a command line, since they can hold secrets.
#pragma once

#include "common/base/base.h"

// `words` is `size` bytes of arguments, each ending in NUL, and the byte after them may be written.
// Leaves the program and, for Python, its script, `-m MODULE` or `-c`. Zeroes the rest, and returns
// the new size.
size_t command_shorten(char *words, size_t size);
