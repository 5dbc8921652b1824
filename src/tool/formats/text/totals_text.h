// TVM's own figures for a terminal: at its peak, at the end, and by scope.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

void totals_text_lines(const struct terminal *terminal, const struct report *report);
void totals_text_scopes(const struct terminal *terminal, const struct report *report);
