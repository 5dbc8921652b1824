// Finds the ELF images that are loaded in this process. Unlike dlsym and dlopen, it sees images
// opened RTLD_LOCAL, runs no constructor, and leaves dlerror alone.
#pragma once

#include "common/os/image.h"

// The image that holds the address. It takes no lock of the loader's: a thread may hold that one
// while it waits for something that the caller holds, such as the GIL.
bool loaded_find(uintptr_t address, struct image *image);

// Does the address lie in the shim's own image? It needs no set-up.
bool loaded_shim_holds(uintptr_t address);

// The rest take the loader's lock. Call them inside the gate, and only while a library is being
// loaded, when the program takes that lock anyway.

// Call for each library that is loaded, before loaded_find.
void loaded_refresh(void);

// Visits images in load order until `visit` returns true, and returns whether it did.
bool loaded_each(bool (*visit)(const struct image *, void *), void *context);

// The first definition of `name` outside the shim; fills `image` unless that is NULL.
void *loaded_first(const char *name, struct image *image);

// As image_symbol, then through the images that this one needs.
void *loaded_resolve(const struct image *image, const char *name);
