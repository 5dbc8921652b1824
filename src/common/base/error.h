// How the tool's lower layers say why they failed. Not used in the library.
#pragma once

#include "common/base/base.h"

#include <stdarg.h>
#include <stdio.h>

struct error {
    char text[512];
};

// Returns false, so that a check can end in `return error_set(...)`.
PRINTF(2) static inline bool error_set(struct error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    return false;
}
