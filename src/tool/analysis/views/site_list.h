// TVM's sites, or the host's in the same form, so that one piece of code names, groups, compares
// and exports both.
#pragma once

#include "tool/model/report.h"

// The device name of the host's sites. Their peak is the peak RSS.
#define SITE_LIST_HOST "host"

struct site_list {
    const struct report_site *items;
    size_t count;
};

struct site_list site_list_of_tvm(const struct report *report);

// In the order of the report's host sites. A scope is such as "host/block", and the bytes at the
// peak are those resident at the peak RSS. The result lives in `region`, and points into the
// report.
struct site_list site_list_of_host(struct region *region, const struct report *report);

// Such as "block", for a host site.
const char *site_list_host_kind(const struct report_site *site);
