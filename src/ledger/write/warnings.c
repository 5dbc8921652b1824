// Stores warnings. Once the table is full, each further one is a record of its own.
#include "ledger/write/warnings.h"

#include "common/os/lock.h"
#include "ledger/write/writer.h"

#include <stdio.h>

enum { TABLE_SLOTS = 16 };

static ledger_ref table;

void warnings_start(void) {
    table = ledger_append_table(RECORD_WARNING, sizeof(struct ledger_warning), TABLE_SLOTS);
}

static struct ledger_warning warning_of(const char *text, bool printed) {
    struct ledger_warning warning = {.printed = printed};
    snprintf(warning.text, sizeof warning.text, "%s", text);
    return warning;
}

static bool add_to_table(const char *text, bool printed, size_t slots) {
    size_t count = ledger_record(table)->count;
    if (count >= slots)
        return false;
    struct ledger_warning *warnings = ledger_items(table);
    warnings[count] = warning_of(text, printed);
    ledger_set_count(table, count + 1);
    return true;
}

bool warnings_add(const char *text, bool printed) {
    ASSERT_LOCKED();
    if (!table)
        return false;
    if (add_to_table(text, printed, TABLE_SLOTS - 1)) // the last slot is for the notice below
        return true;
    struct ledger_warning warning = warning_of(text, printed);
    if (ledger_append(RECORD_WARNING, &warning, sizeof warning, 1))
        return true;
    add_to_table("further warnings had no room here, and went to standard error alone", false,
                 TABLE_SLOTS);
    return false;
}
