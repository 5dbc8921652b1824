// How scopes, frames and sites are named for people. The caller frees each `char *` result.
#pragma once

#include "ledger/format.h"
#include "report/model/report.h"

// Stands for the sites that a full site table had no room for.
#define NAMES_OVERFLOW "(sites beyond the table)"

const char *names_role(enum ledger_role role);

// Such as "cpu:0/tensor/global".
char *names_scope(const struct ledger_scope *scope);

// Such as "loader 4711". `python_name` may be NULL, and the kernel's name then stands in.
char *names_thread(const struct ledger_thread *thread, const char *python_name);

// The short function, or else the module: what stays the same from build to build.
char *names_function(const struct report_frame *frame);

// Such as "load (model.py:12)" or "libmodel.so+0x1a2b".
char *names_frame(const struct report_frame *frame);

// The site's first `most` frames that are not plumbing, innermost first. NULL if it has none.
char *names_stack(const struct report_site *site, size_t most);

// The operator and the user's line, as far as they are known.
char *names_site(const struct report_site *site);

// Such as "float32[1,128]"; NULL if the shape is unknown.
char *names_block(const struct report_site *site);

// "cpu" for a site in any CPU scope, since those share one peak. Otherwise such as "cuda:0".
char *names_device_of(const struct report_site *site);

// Visits the steps from the root of a flame graph to a site: scope, frames without plumbing,
// operator. A step lasts only for the call.
typedef void names_visitor(const char *step, bool is_root, void *context);
void names_each_step(const struct report_site *site, names_visitor *visit, void *context);
