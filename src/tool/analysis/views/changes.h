// What grew and shrank between two reports.
#pragma once

#include "tool/analysis/views/groups.h"

struct change {
    const char *name, *device;
    const char *scope; // of a site; otherwise NULL
    struct counts before, after;
};

struct changes {
    LIST_OF(struct change);
};

// Rows whose bytes at peak or live bytes differ, largest change first. The result lives in
// `region`, and also points into the reports.
struct changes changes_build(struct region *region, const struct report *before,
                             const struct report *after, enum grouping by);

// The same for the host's sites, whose peak is the peak RSS.
struct changes changes_build_host(struct region *region, const struct report *before,
                                  const struct report *after);

// The same for the parts of the peak RSS: each file, and each other kind. They have only bytes at
// peak.
struct changes changes_build_parts(struct region *region, const struct report *before,
                                   const struct report *after);

// Compare parts or host sites only if both runs recorded them, or all would look new.
bool changes_has_parts(const struct report *report);
bool changes_has_host(const struct report *report);

// The larger of the two changes, at the peak and in live bytes, without its sign.
uint64_t changes_magnitude(const struct change *change);

// After minus before.
int64_t changes_at(const struct change *change, enum moment moment);
