// Several processes as one table for a terminal.
#pragma once

#include "report/formats/terminal.h"
#include "report/model/report.h"

// A row for each report and one for their sum.
void processes_text_table(const struct terminal *terminal, const struct reports *reports);
