// The answer that a report opens with: the peak RSS, what it was made of, and what would lower it.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// How high, when and where, and a bar by kind of part. Returns false, having printed nothing, if
// the report does not know the RSS.
bool rss_text_peak(const struct terminal *terminal, const struct report *report);

// The `top` largest parts, and what the account lacks.
void rss_text_parts(const struct terminal *terminal, const struct report *report, size_t top);

void rss_text_advice(const struct terminal *terminal, const struct report *report);
