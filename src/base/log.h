// The shim's messages. Any thread may call these, with or without the lock; none allocates.
#pragma once

#include "base/base.h"

// Notes which file is standard error. A program that closes it may open its own data under the
// same number, so nothing is written once the number names another file.
void log_start(void);
bool log_stderr_intact(void);

// Writes all of `data` without raising SIGPIPE or SIGXFSZ.
bool log_write(int fd, const void *data, size_t size);

// One line on standard error.
void log_print(const char *format, ...) PRINTF(1);

// A line for the report's warnings, printed at once too. A repeat is dropped.
void log_warn(const char *format, ...) PRINTF(1);

// As log_warn, but for the report alone.
void log_note(const char *format, ...) PRINTF(1);
