// Writing to descriptors that belong to the program.
#pragma once

#include "common/base/base.h"

// Notes which file is standard error. A program that closes it may open its own data under the
// same number, so nothing may be written once the number names another file.
void output_note_stderr(void);
bool output_stderr_intact(void);

// Writes all of `data` without raising SIGPIPE or SIGXFSZ.
bool output_write(int fd, const void *data, size_t size);
