// Passes each message to the sink.
#include "common/base/log.h"

static log_sink *_Atomic current_sink;

void log_set_sink(log_sink *sink) {
    current_sink = sink;
}

static void deliver(unsigned destinations, const char *format, va_list args) {
    log_sink *sink = current_sink;
    if (sink)
        sink(destinations, format, args);
}

void log_print(const char *format, ...) {
    va_list args;
    va_start(args, format);
    deliver(LOG_TO_STDERR, format, args);
    va_end(args);
}

void log_warn(const char *format, ...) {
    va_list args;
    va_start(args, format);
    deliver(LOG_TO_STDERR | LOG_TO_REPORT, format, args);
    va_end(args);
}

void log_note(const char *format, ...) {
    va_list args;
    va_start(args, format);
    deliver(LOG_TO_REPORT, format, args);
    va_end(args);
}
