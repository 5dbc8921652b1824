// What libtvmem.so has in place of the rest of this folder.
#include "libc/interposed.h"

bool interposed_host(void) {
    return false;
}

struct rebound_calls interposed_operators(void) {
    return (struct rebound_calls){0};
}
