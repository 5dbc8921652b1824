// Reads the ELF images that are loaded in this process. Unlike dlsym and dlopen, it sees images
// opened RTLD_LOCAL, runs no constructor, and leaves dlerror alone.
//
// image_each, image_find, image_first and image_changes take the loader's lock: call them inside
// the gate.
#pragma once

#include "core/base.h"

#include <link.h>

struct image {
    uintptr_t base;
    const char *path; // "" for the program
    const Elf64_Phdr *headers;
    size_t header_count;
};

// Visits images in load order until `visit` returns true, and returns whether it did.
bool image_each(bool (*visit)(const struct image *, void *), void *context);

bool image_find(uintptr_t address, struct image *image);

// The first definition of `name` outside the shim; fills `image` unless that is NULL.
void *image_first(const char *name, struct image *image);

struct image_changes {
    uint64_t loads, unloads;
};
struct image_changes image_changes(void);

// Does one segment with all of `flags` (PF_R, PF_W, PF_X) hold these bytes?
bool image_holds(const struct image *image, uintptr_t address, size_t size, unsigned flags);
bool image_is_shim(const struct image *image);
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

// An exported definition, or NULL. Fills `size` unless that is NULL.
void *image_symbol(const struct image *image, const char *name, size_t *size);

// As image_symbol, then through the images that this one needs.
void *image_resolve(const struct image *image, const char *name);

bool image_imports(const struct image *image, const char *name);

// Visits each word that the loader fills with the address of `name`.
void image_each_slot(const struct image *image, const char *name,
                     void (*visit)(void **slot, void *), void *context);

// Copies at most `size` bytes of the build id and returns their number.
size_t image_build_id(const struct image *image, uint8_t *id, size_t size);
