// Matches the sites of two runs, even if the code was edited and rebuilt between them.
#pragma once

#include "tool/analysis/views/site_list.h"

// Sites that differ only in what a rebuild may change, and so count as one.
struct paired_side {
    const struct report_site *site; // the first of them; NULL if this run has none
    struct counts counts;
};

typedef void pairing_visitor(const struct paired_side *before, const struct paired_side *after,
                             void *context);

// Visits each pair, and each site that has no partner.
void pairing_each(struct site_list before, struct site_list after, pairing_visitor *visit,
                  void *context);
