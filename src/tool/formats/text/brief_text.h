// The report at exit: the answer on one screen. `tvmem report` has the tables.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// `reports` are the processes of one run. `next` is a command to paste, or NULL.
void brief_text_print(const struct terminal *terminal, const struct reports *reports,
                      const char *next);
