// A memory stream whose failures are fatal.
#include "tool/model/buffer.h"

#include "tool/model/memory.h"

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
