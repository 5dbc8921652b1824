// The phases of a ledger as they will be once its writer has taken the marks that wait.
#pragma once

#include "ledger/read/contents.h"

struct phase_list {
    const char *names[LEDGER_PHASES]; // by their start. They point into the ledger
    size_t count;
    struct phase_list_mark {
        const struct ledger_mark *mark;
        const char *phase;   // one of `names`
    } waiting[LEDGER_MARKS]; // by their time
    size_t waiting_count;
};

// Empty if the ledger's writer had no phases.
struct phase_list phase_list_of(const struct ledger_contents *ledger);

// The phase that this name leads to, which is added if it is new. That may be LEDGER_LAST_PHASE.
const char *phase_list_enter(struct phase_list *list, const char *name);
