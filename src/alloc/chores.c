// One flag, which is cheap enough to look at after every free.
#include "alloc/chores.h"

#include <stdatomic.h>

static atomic_bool pending;

void chores_ask(void) {
    pending = true;
}

bool chores_pending(void) {
    return atomic_load_explicit(&pending, memory_order_relaxed);
}

bool chores_take(void) {
    return atomic_exchange(&pending, false);
}
