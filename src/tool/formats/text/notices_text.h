// What a reader must not miss: advice, findings and warnings.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// Each returns whether it printed anything.
bool notices_text_advice(const struct terminal *terminal, const struct report *report);
bool notices_text_findings(const struct terminal *terminal, const struct report *report);

// For a report without its table of phases: leaks that only a phase has, and incomplete phases.
bool notices_text_phases(const struct terminal *terminal, const struct report *report);

// The notices and bad endings of every process but the first, whose own the caller has printed.
// Those of one kind share a line.
bool notices_text_others(const struct terminal *terminal, const struct reports *reports);
