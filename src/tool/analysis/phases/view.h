// Makes a report of one phase alone, which every format and `check` then treat as any other.
#pragma once

#include "tool/model/report.h"

// The result points into `whole`, which must outlast it, as by becoming its `lender`.
struct report *phase_view(const struct report *whole, const struct report_phase *phase);
