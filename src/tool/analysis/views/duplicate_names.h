// Tells rows apart that stand for different sites and would read the same.
#pragma once

#include "tool/analysis/views/site_list.h"

struct duplicate_name {
    const char **name; // of the row
    const struct report_site *site;
};

struct duplicate_names {
    LIST_OF(struct duplicate_name);
};

// What a row shows of its site beside the name.
enum duplicate_name_context { DUPLICATE_NAME_NAME_ALONE, DUPLICATE_NAME_WITH_SCOPE };

// Lengthens equal names by what differs, as in "add from f (a.py:3) via main (a.py:9)". The new
// names live in `region`. The list's order is lost.
void duplicate_names_rename(struct region *region, struct duplicate_names *rows,
                            enum duplicate_name_context context);

// A name for each of the sites, in their order, already told apart. They live in `region`.
const char **duplicate_names_name_sites(struct region *region, struct site_list sites,
                                        enum duplicate_name_context context);
