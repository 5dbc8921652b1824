// Where an arena's pages come from and go to: jemalloc's extent hooks.
#pragma once

#include "core/base.h"

#include <jemalloc/jemalloc.h>

// They go first in a struct arena, whose held bytes they keep. With `unmap`, purging gives address
// space back too.
extent_hooks_t pages_hooks(bool unmap);

// The program keeps changing its sizes, so purged pages keep coming back: use huge pages for those.
void pages_note_churn(void);
