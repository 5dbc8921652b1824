// The library is built twice. libtvmem-host.so also interposes malloc and mmap; libtvmem.so exports
// nothing but TVM's hooks.
#pragma once

#include "common/base/base.h"

// Is this libtvmem-host.so? Call it at start-up, since it also prepares the interposers.
bool interposed_host(void);

// A function that is hooked by rebinding each image's references to it, and not by an export.
struct rebound_call {
    const char *name;
    void *hook;
    void **definition; // where the hook finds the real function; while NULL, it is not hooked
};

// The row for the function `hook_NAME`, which finds the real function in `real.NAME`.
#define REBOUND(name) \
    { #name, hook_##name, (void **)&real.name }

struct rebound_calls {
    const struct rebound_call *items;
    size_t count;
};

// The hooks of C++'s new and delete, for a malloc that brings its own. Empty in libtvmem.so.
struct rebound_calls interposed_operators(void);
