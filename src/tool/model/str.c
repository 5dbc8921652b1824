// Mostly libc's string functions, with their allocations checked.
#include "tool/model/str.h"

#include "common/base/escape.h"
#include "tool/model/memory.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void str_release(char **text) {
    free(*text);
}

char *str_format(const char *format, ...) {
    va_list args;
    char *formatted;
    va_start(args, format);
    int length = vasprintf(&formatted, format, args);
    va_end(args);
    if (length < 0)
        memory_exhausted();
    return formatted;
}

char *str_copy(const char *text) {
    char *copy = strdup(text);
    if (!copy)
        memory_exhausted();
    return copy;
}

char *str_escape(const char *raw, bool keep_controls) {
    size_t size = 4 * strlen(raw) + 1;
    char *escaped = memory_alloc(size, 1);
    escape_text(escaped, size, raw, keep_controls);
    return escaped;
}

bool str_is_utf8(const char *text) {
    while (*text) {
        uint32_t code_point;
        size_t length = (uint8_t)*text < 0x80 ? 1 : escape_decode(text, &code_point);
        if (!length)
            return false;
        text += length;
    }
    return true;
}

bool str_starts_with_any(const char *text, const char *const *prefixes) {
    for (; text && *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

bool str_contains_any(const char *text, const char *const *parts) {
    for (; text && *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

FILE *buffer_open(struct buffer *buffer) {
    buffer->stream = open_memstream(&buffer->data, &buffer->size);
    if (!buffer->stream)
        memory_exhausted();
    return buffer->stream;
}

char *buffer_take(struct buffer *buffer) {
    bool failed = ferror(buffer->stream);
    if (fclose(buffer->stream) != 0 || failed)
        memory_exhausted();
    return buffer->data;
}
