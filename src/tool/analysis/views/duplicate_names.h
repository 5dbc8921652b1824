// Gives different names to sites whose rows would read the same.
#pragma once

#include "tool/analysis/views/site_list.h"

struct duplicate_name {
    const char **name; // of the row
    const struct report_site *site;
};

struct duplicate_names {
    LIST_OF(struct duplicate_name);
};

// Whether the row already shows the site's scope next to the name.
enum duplicate_name_context { DUPLICATE_NAME_NAME_ALONE, DUPLICATE_NAME_WITH_SCOPE };

// Appends what differs to equal names, as in "add from f (a.py:3) via main (a.py:9)". The new
// names live in `region`. The list's order is lost.
void duplicate_names_rename(struct region *region, struct duplicate_names *rows,
                            enum duplicate_name_context context);

// A name for each of the sites, in their order, made distinct. They live in `region`.
const char **duplicate_names_name_sites(struct region *region, struct site_list sites,
                                        enum duplicate_name_context context);
