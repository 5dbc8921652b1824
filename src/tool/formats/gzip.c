// zlib behind a stdio stream.
#include "tool/formats/gzip.h"

#include "tool/model/memory.h"

#include <stdlib.h>
#include <zlib.h>

enum { GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8, INPUT_BYTES = 64 * 1024 };

struct gzip {
    FILE *out;
    z_stream zlib;
    char input[INPUT_BYTES];
};

static void compress_input(struct gzip *gzip, int flush) {
    Bytef chunk[16384];
    do {
        gzip->zlib.next_out = chunk;
        gzip->zlib.avail_out = sizeof chunk;
        deflate(&gzip->zlib, flush);
        fwrite(chunk, 1, sizeof chunk - gzip->zlib.avail_out, gzip->out);
    } while (!gzip->zlib.avail_out);
}

static ssize_t write_gzip(void *cookie, const char *data, size_t size) {
    struct gzip *gzip = cookie;
    gzip->zlib.next_in = (Bytef *)data;
    gzip->zlib.avail_in = (uInt)size;
    compress_input(gzip, Z_NO_FLUSH);
    return (ssize_t)size;
}

static int close_gzip(void *cookie) {
    struct gzip *gzip = cookie;
    compress_input(gzip, Z_FINISH);
    deflateEnd(&gzip->zlib);
    free(gzip);
    return 0;
}

FILE *gzip_open(FILE *out) {
    struct gzip *gzip = memory_alloc(1, sizeof *gzip);
    gzip->out = out;
    FILE *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = write_gzip, .close = close_gzip});
    if (!stream || deflateInit2(&gzip->zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                                MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        memory_exhausted();
    setvbuf(stream, gzip->input, _IOFBF, sizeof gzip->input);
    return stream;
}
