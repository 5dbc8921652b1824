// Byte counts as people type and read them. Every unit is a power of 1024.
#pragma once

#include "common/base/base.h"

#define SIZE_EXAMPLES "a size such as 512M, 512MiB or 1.5G"

// Accepts 4096, 512M, 512 MiB, 512mb, 1.5g. Returns false for anything else.
bool size_parse(const char *text, uint64_t *bytes);

struct size_text {
    char text[24];
};

// Such as "12.0 MiB" or "640 B".
struct size_text size_format(uint64_t bytes);

// The text lasts until the end of the enclosing expression.
#define SIZE(bytes) (size_format(bytes).text)
