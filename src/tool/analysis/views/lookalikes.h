// Tells rows apart that stand for different sites and would read the same.
#pragma once

#include "tool/analysis/views/site_list.h"

struct lookalike {
    const char **name; // of the row
    const struct report_site *site;
};

struct lookalikes {
    LIST_OF(struct lookalike);
};

// What a row shows of its site beside the name.
enum lookalike_context { LOOKALIKE_NAME_ALONE, LOOKALIKE_WITH_SCOPE };

// Lengthens equal names by what differs, as in "add from f (a.py:3) via main (a.py:9)". The new
// names live in `region`. The list's order is lost.
void lookalikes_rename(struct region *region, struct lookalikes *rows,
                       enum lookalike_context context);

// A name for each of the sites, in their order, already told apart. They live in `region`.
const char **lookalikes_name_sites(struct region *region, struct site_list sites,
                                   enum lookalike_context context);
