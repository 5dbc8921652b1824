// What grew and shrank, as a table for a terminal.
#pragma once

#include "tool/analysis/views/changes.h"
#include "tool/formats/text/terminal.h"

// Such as "+4.0 MiB". The caller frees it.
char *changes_text_size(int64_t bytes);

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top);

// The tables of `tvmem diff`, with the largest change first. Each has up to `top` rows. A `top` of
// 0 gives the default, which folds small changes into one row and leaves out a table of mere noise.
void changes_text_all(const struct terminal *terminal, const struct report *before,
                      const struct report *after, size_t top);
