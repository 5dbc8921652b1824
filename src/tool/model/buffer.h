// Collects printed text in memory.
#pragma once

#include <stdio.h>

struct buffer {
    FILE *stream;
    char *data;
    size_t size;
};

// Returns the stream to print to.
FILE *buffer_open(struct buffer *buffer);

// Closes the stream and returns the text, for the caller to free.
char *buffer_take(struct buffer *buffer);
