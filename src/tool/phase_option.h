// What `--phase NAME` does to the reports that a verb has loaded.
#pragma once

#include "tool/model/report.h"

// Fails, with the phases that the report and its run have.
_Noreturn void phase_option_fail(const struct report *report, const char *path, const char *name);

// Returns the report of that phase, which then owns `whole`; or NULL if the process did not have
// it.
struct report *phase_option_narrow(struct report *whole, const char *name);

// For a gate, which judges the run: it is enough that any of the run's processes had the phase.
struct report *phase_option_narrow_run(struct report *whole, const char *path, const char *name);
