// Strings on the heap. The caller frees each `char *` result, most simply through OWNED_TEXT.
#pragma once

#include "common/base/base.h"

#include <stdio.h>

// Collects printed text in memory.

struct buffer {
    FILE *stream;
    char *data;
    size_t size;
};

// Returns the stream to print to.
FILE *buffer_open(struct buffer *buffer);

// Closes the stream and returns the text, for the caller to free.
char *buffer_take(struct buffer *buffer);

char *str_format(const char *format, ...) PRINTF(1);
char *str_copy(const char *text);

// All of `raw` through escape_text.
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

void str_release(char **text);
#define OWNED_TEXT CLEANUP(str_release) char
