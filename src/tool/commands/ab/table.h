// The result of `tvmem ab` as a table, for a terminal or in Markdown.
#pragma once

#include "tool/commands/ab/result.h"

#include <stdio.h>

void table_write_text(FILE *out, const struct result *result);
void table_write_markdown(FILE *out, const struct result *result);
