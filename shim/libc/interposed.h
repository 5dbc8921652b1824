// The library is built twice. libtvmem-host.so also interposes malloc and mmap; libtvmem.so exports
// nothing but TVM's hooks.
#pragma once

#include "common/base/base.h"

// Which of the two is this? Call it once at the start, since it also prepares the interposers.
bool interposed_host(void);

// A function that is reached by rebinding each library's references to it, not by an export.
struct rebound_call {
    const char *name;
    void *hook;
    void **definition; // which the hook calls. NULL in it means that the call is left alone
};

struct rebound_calls {
    const struct rebound_call *items;
    size_t count;
};

// C++'s new and delete, for when another malloc has its own. libtvmem.so has none.
struct rebound_calls interposed_operators(void);
