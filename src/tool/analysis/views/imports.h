// Names the memory that a Python import took: "import tvm (serve.py:3)", not "<module>
// (serve.py:3)".
#pragma once

#include "tool/model/report.h"

// Both return a shallow copy of the report, for display only. It lives in `region`, points into the
// report, and must not be passed to report_free.

// Renames the host sites, the user's frame in their stacks, the parts and the place of the peak
// RSS.
const struct report *imports_rename(struct region *region, const struct report *report);

// For tables: also joins the host sites of each import into one of the kind "import", and names the
// import wherever its Python line is shown.
const struct report *imports_join(struct region *region, const struct report *report);
