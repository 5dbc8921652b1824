// What grew and shrank, as a table for a terminal.
#pragma once

#include "tool/analysis/views/changes.h"
#include "tool/formats/text/terminal.h"

// Such as "+4.0 MiB". The caller frees it.
char *changes_text_size(int64_t bytes);

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top);

// For the results of changes_build_host and changes_build_parts.
void changes_text_host(const struct terminal *terminal, const struct changes *changes, size_t top);
void changes_text_parts(const struct terminal *terminal, const struct changes *changes, size_t top);
