// Adds up sites that share an operator, a scope, a Python line or a thread.
#pragma once

#include "report/model/report.h"

enum grouping { BY_SITE, BY_OPERATOR, BY_SCOPE, BY_LINE, BY_THREAD, GROUPING_COUNT };

extern const char *const grouping_names[GROUPING_COUNT];

// Devices are never added together, since each has its own peak.
struct group {
    const char *name, *device;
    struct counts counts;
};

struct groups {
    LIST_OF(struct group);
};

// By falling bytes at peak. The result lives in `region`, and also points into the report.
struct groups groups_build(struct region *region, const struct report *report, enum grouping by);
