// Reports as the tests read them: as the JSON that a user would get.
#pragma once

#include "report/model.h"

// The report of a ledger or JSON file that lies in memory. NULL, with the error set, if refused.
json_t *reports_read(char *bytes, size_t size, bool omit_printed, struct error *error);

// Is the file accepted? If so it is also printed as text, to nowhere.
bool reports_print(char *bytes, size_t size);

// The report of the running test's own ledger.
json_t *harness_report(void);
