// Compares a figure with its limit, where either may be known only as a range.
#pragma once

#include "tool/formats/text/terminal.h"

// The two are equal if the figure was measured. `most` is UINT64_MAX if nothing bounds it.
struct range {
    uint64_t least, most;
};

struct tolerance {
    uint64_t bytes;
    double percent;
};

// The most that a figure may be lies between the two.
struct limits {
    struct limit {
        uint64_t bytes;
        char name[96];
    } strict, lenient;
    bool by_ends; // a figure holds if neither of its ends is over the same end of these
};

struct limits limits_fixed(uint64_t bytes);
struct limits limits_of_baseline(struct tolerance tolerance, struct range earlier);

// The status of `check`: an error unless the figure is certainly within them or certainly over.
int limits_compare(struct range figure, struct limits limits);

// The verdict, for a figure that limits_compare can tell.
void limits_print(const struct terminal *terminal, const char *name, struct range figure,
                  uint64_t processes, struct limits limits, const char *allocator);
