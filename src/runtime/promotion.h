// Gives huge pages to large blocks that last, such as weights, which kernels then read faster.
//
// Asking for them at allocation would slow loading and make untouched memory resident. So a block
// is *promoted* only once it is a second old, a kernel has got it, and all of it is resident and
// the process's own. The program's thread picks the blocks, and the sweeper moves their pages.
#pragma once

#include "base/base.h"

#include <stdatomic.h>

// Call now and then while kernels run. Returns whether blocks wait. Takes the lock.
bool promotion_look(void);

bool promotion_is_pending(void);

// Promotes the blocks that wait, until `stop` is other than 0 or os_now() reaches `deadline`.
// What is left waits for the next call. Takes the lock.
void promotion_run(const atomic_int *stop, uint64_t deadline);

// A fork is about to share all pages, which promoting would copy. Needs the lock.
void promotion_cancel(void);
