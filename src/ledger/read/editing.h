// A ledger that the tool has opened to write to.
#pragma once

#include "common/base/error.h"
#include "ledger/read/contents.h"

#include <stdio.h>

struct editing {
    FILE *stream;
    struct ledger_contents *ledger; // as it was when it was opened
};

// `file` starts zeroed. `flags` are more for open. It waits for any other tool that has it open.
bool editing_open(struct editing *file, const char *path, int flags, struct error *error);
void editing_close(struct editing *file);
#define OWNED_EDITING CLEANUP(editing_close) struct editing

// Where an item of the first record of this kind lies. The file must have that, and no
// novelties unless `index` is 0.
size_t editing_offset_of(const struct editing *file, enum ledger_kind kind, size_t index);

bool editing_write(const struct editing *file, size_t offset, const void *data, size_t size,
                   struct error *error);
bool editing_set_word(const struct editing *file, size_t offset, uint64_t value,
                      struct error *error);
