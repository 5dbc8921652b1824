// Answers two narrow questions about machine code, for runtimes that have no symbols.
#pragma once

#include "common/os/image.h"

// Does the function call or jump to the imported `name`?
bool code_calls(const struct image *image, const void *function, const char *name);

// Is the function little more than `return "text";`?
bool code_returns_text(const struct image *image, const void *function, const char *text);
