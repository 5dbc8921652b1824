// Stubs for libtvmem.so, which does not interpose malloc, mmap, or C++'s new and delete.
#include "libc/interposed.h"

bool interposed_host(void) {
    return false;
}

struct rebound_calls interposed_operators(void) {
    return (struct rebound_calls){0};
}
