// Compresses as it writes.
#pragma once

#include <stdio.h>

// A stream whose bytes reach `out` gzipped. fclose ends the gzip data and leaves `out` open; the
// caller checks `out` for errors.
FILE *gzip_open(FILE *out);
