// TVM's peak on each device, divided by operator.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// A heading for each device. Under the CPU's and the fullest other device's come at most `rows`
// rows, which add up to that peak.
void operators_text_peaks(const struct terminal *terminal, const struct report *report,
                          size_t rows);
