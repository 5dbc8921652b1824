// Adds up the memory that shares an operator, a scope, a Python line, a thread, a shape or a tag.
#pragma once

#include "tool/model/report.h"

enum grouping {
    BY_SITE,
    BY_OPERATOR,
    BY_SCOPE,
    BY_LINE,
    BY_THREAD,
    BY_SHAPE,
    BY_TAG,
    GROUPING_COUNT
};

extern const char *const grouping_names[GROUPING_COUNT];

// Devices are never added together, since each has its own peak.
struct group {
    const char *name, *device;
    struct counts counts; // a shape's allocations are not known, and are 0
};

struct groups {
    LIST_OF(struct group);
};

// TVM's memory, largest at the peak first. The groups of a device add up to its peak. The result
// lives in `region`.
struct groups groups_build(struct region *region, const struct report *report, enum grouping by);

// The same for the host's memory, at the peak RSS. It is grouped only by site, line or tag;
// any other grouping gives an empty list.
struct groups groups_build_host(struct region *region, const struct report *report,
                                enum grouping by);
