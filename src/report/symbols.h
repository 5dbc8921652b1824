// Turns an address in a recorded module into function, file and line, from the file on disk.
#pragma once

#include "ledger/contents.h"
#include "report/model.h"

// Keeps modules open, so that a second ledger of the same program is quick.
struct symbols;
struct symbols *symbols_open(void);
void symbols_close(struct symbols *symbols);

enum module_state { MODULE_READ, MODULE_MISSING, MODULE_CHANGED };

// Appends to `frames` one frame for the address, and one before it for each inlined call. A module
// that is gone or was rebuilt gives a frame with no names.
enum module_state symbols_resolve(struct symbols *symbols, const char *path,
                                  const struct ledger_module *module, uint64_t address,
                                  json_t *frames);

// Appends a frame; NULL and 0 become null.
json_t *symbols_add_frame(json_t *frames, const char *function, const char *file, uint64_t line,
                          const char *module);
