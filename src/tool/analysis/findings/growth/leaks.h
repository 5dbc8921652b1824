// `leak`: one of TVM's sites keeps blocks that the program has no more use for.
#pragma once

#include "tool/analysis/findings/finder.h"

// What the other sites have done, which may show that a trail of TVM's only replaces their blocks.

struct replacements {
    uint64_t at_end; // as for floor_rose_with
    struct {
        LIST_OF(const struct joined_site *);
    } windows; // those that freed blocks long after they last allocated
};

// Judges a site by the new highs in its count of blocks, where the program's calls tell nothing.

enum { RISES_MIN = 10 };

void leaks_find(const struct finder *finder);
