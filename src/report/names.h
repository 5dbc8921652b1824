// How frames, sites, devices and dtypes are named. The caller frees each `char *` result.
#pragma once

#include "ledger/format.h"
#include "report/model.h"

char *names_device(int32_t type, int32_t id);
char *names_scope(const struct ledger_scope *scope);
const char *names_role(uint32_t role);
char *names_dtype(struct ledger_dtype dtype); // NULL if unknown

// A demangled name without its return type, template arguments and parameters.
char *names_short_function(const char *function);

// The short function, or else the module: what stays the same from build to build.
char *names_function(const json_t *frame);

// Such as "load (model.py:12)" or "libmodel.so+0x1a2b".
char *names_frame(const json_t *frame);

// The site's first `most` frames that are not plumbing, innermost first. NULL if it has none.
char *names_stack(const json_t *site, size_t most);

// The operator and the user's line, as far as they are known.
char *names_site(const json_t *site);

// Such as "float32[1,128]"; NULL if the shape is unknown.
char *names_block(const json_t *site);

// A word that a shell reads back as `word`.
char *names_quote(const char *word);

// The words up to a NULL, quoted and joined.
char *names_command(char *const *words);
