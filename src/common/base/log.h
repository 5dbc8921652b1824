// The library's messages. Any thread may call these, with or without the lock; none allocates.
#pragma once

#include "common/base/base.h"

#include <stdarg.h>

// One line on standard error.
void log_print(const char *format, ...) PRINTF(1);

// Adds a warning to the report, and prints it at once. A repeated warning is dropped.
void log_warn(const char *format, ...) PRINTF(1);

// As log_warn, but for the report alone.
void log_note(const char *format, ...) PRINTF(1);

// Delivering a message needs the ledger and the lock, which are in higher layers, so those layers
// provide a sink. Messages are dropped until it is set.
enum log_destination { LOG_TO_STDERR = 1, LOG_TO_REPORT = 2 };
typedef void log_sink(unsigned destinations, const char *format, va_list args);
void log_set_sink(log_sink *sink);
