// The output formats of `tvmem report`.
#pragma once

#include "tool/formats/format.h"

// The first is the default.
extern const struct format *const formats[];
extern const size_t formats_count;
