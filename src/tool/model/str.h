// String helpers. Running out of memory ends the tool. The caller frees each `char *` result, most
// simply by declaring it OWNED_TEXT.
#pragma once

#include "common/base/base.h"

#include <stdio.h>

void str_release(char **text);
#define OWNED_TEXT CLEANUP(str_release) char

char *str_format(const char *format, ...) PRINTF(1);
char *str_copy(const char *text);

// A copy with \xNN for each byte that is not UTF-8 and, unless `keep_controls`, for each byte of a
// character that could steer a terminal.
char *str_escape(const char *raw, bool keep_controls);

bool str_is_utf8(const char *text);

// A NULL `text` matches nothing. The last argument comes from STR_LIST.
bool str_starts_with_any(const char *text, const char *const *prefixes);
bool str_contains_any(const char *text, const char *const *parts);
#define STR_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline const char *str_or(const char *text, const char *fallback) {
    return text ? text : fallback;
}

static inline const char *str_plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

// Builds a string from several prints.
struct buffer {
    FILE *stream;
    char *data;
    size_t size;
};

// Returns the stream to print to.
FILE *buffer_open(struct buffer *buffer);

// Closes the stream and returns the string.
char *buffer_take(struct buffer *buffer);
