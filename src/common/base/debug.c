// What a failed assertion does.
#include "common/base/debug.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Atomic bool debug_is_off;

void debug_fail(const char *file, int line, const char *condition) {
    char text[512];
    snprintf(text, sizeof text, "tvmem: assertion failed at %s:%d: %s\n", file, line, condition);
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
    abort();
}
