// Finds the ELF images that are loaded in this process. Unlike dlsym and dlopen, it sees images
// opened RTLD_LOCAL, runs no constructor, and leaves dlerror alone.
#pragma once

#include "common/os/image.h"

// Finds the image that contains the address. It does not take the loader's lock, since another
// thread may hold that while it waits for something that the caller holds, such as the GIL.
bool loaded_find(uintptr_t address, struct image *image);

// Does the address lie in the library's own image? It needs no set-up.
bool loaded_self_holds(uintptr_t address);

// The functions below take the loader's lock. Call them inside the fork barrier, and only while a
// shared object is being loaded, when the program takes that lock anyway.

// Call for each shared object that is loaded, before loaded_find. One that was linked without the C
// start files has no _init, and its load goes unnoticed. If it takes the address of one that was
// unloaded, stacks through it may be wrong until the next load.
void loaded_refresh(void);

// Visits images in load order until `visit` returns true, and returns whether it did.
bool loaded_each(bool (*visit)(const struct image *, void *), void *context);

// The first definition of `name` outside tvmem's library; fills `image` unless that is NULL.
void *loaded_first(const char *name, struct image *image);

// Looks for a definition in the image, and then in its dependencies, breadth first.
void *loaded_resolve(const struct image *image, const char *name);
