// What grew and shrank, as a table for a terminal.
#pragma once

#include "report/analysis/changes.h"
#include "report/formats/terminal.h"

// Such as "+4.0 MiB". The caller frees it.
char *changes_text_size(int64_t bytes);

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top);
