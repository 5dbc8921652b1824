// The peak RSS divided as finely as the report allows, for flame graphs and profiles.
#pragma once

#include "tool/model/names.h"

struct rss_slice {
    struct names_path path; // its root is the kind of the part that it lies in
    uint64_t bytes;
};

struct rss_slices {
    LIST_OF(struct rss_slice);
};

// The slices add up to rss_peak.bytes, even if the parts do not. The result lives in `region`, and
// also points into the report.
struct rss_slices rss_slices_build(struct region *region, const struct report *report);
