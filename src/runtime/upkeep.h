// Keeps tvmem's heaps from costing the program memory that it would have on stock TVM.
#pragma once

#include "alloc/chores.h"

// Gives as much idle memory back to the kernel as this thread can reach.
void upkeep_reclaim(void);

// The program has just been put under a limit, or may have been.
void upkeep_check_limits(void);

// Call now and then while kernels run.
void upkeep_promote(void);

// Does what the heaps have asked for: wakes the sweeper, or makes way under a limit.
void upkeep_serve(void);

static inline void upkeep_after_heap_use(void) {
    if (UNLIKELY(chores_pending()))
        upkeep_serve();
}
