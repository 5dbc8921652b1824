// The command that ends the report at exit.
#pragma once

#include "tool/model/report.h"

// `tvmem report` for a run's ledgers, which come largest first. It is quoted for a shell, and the
// caller frees it.
char *next_command_for(const struct texts *ledgers);
