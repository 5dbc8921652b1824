// Reports as the tests read them: as the JSON that a user would get.
#pragma once

#include "common/base/error.h"
#include "tool/model/str.h"

#include <jansson.h>

// The JSON for a ledger or JSON file that lies in memory, as text for the caller to free, or
// parsed. NULL, with the error set, if refused.
char *reports_write(const char *bytes, size_t size, bool omit_printed, struct error *error);
json_t *reports_read(const char *bytes, size_t size, bool omit_printed, struct error *error);

// Is the file accepted? If so it is also printed as text, to nowhere.
bool reports_print(const char *bytes, size_t size);

// The report of the running test's own ledger.
json_t *harness_report(void);

// Both fail the test unless the object has a value of that type under `key`.
uint64_t number(const json_t *object, const char *key);
const char *text(const json_t *object, const char *key);

static inline void reports_release(json_t **value) {
    json_decref(*value);
}
#define OWNED_JSON CLEANUP(reports_release) json_t
