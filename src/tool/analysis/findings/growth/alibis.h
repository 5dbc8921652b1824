// What the other sites have done, which may show that a trail of TVM's only replaces their blocks.
#pragma once

#include "tool/analysis/findings/judge.h"

struct alibis {
    uint64_t at_end; // as for floor_rose_with
    struct {
        LIST_OF(const struct joined_site *);
    } windows; // those that freed blocks long after they last allocated
};

// The result lives in `region`.
struct alibis alibis_survey(struct region *region, const struct judge *judge);

bool alibis_explain(const struct alibis *alibis, const struct judge *judge,
                    const struct joined_site *site, const struct trail *trail);
