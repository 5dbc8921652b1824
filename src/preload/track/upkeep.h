// Keeps tvmem's heaps from costing the program memory that it would have on stock TVM.
#pragma once

// Gives as much idle memory back to the kernel as this thread can reach.
void upkeep_reclaim(void);

// The program has just been put under a limit, or may have been.
void upkeep_check_limits(void);

// Makes way under a limit, if a heap has noticed one.
void upkeep_after_heap_use(void);

// An arena cannot reuse what glibc has freed, as stock TVM would. So as the arenas grow, this has
// glibc give its free pages back. Call it before the new block is written.
void upkeep_after_alloc(void);
