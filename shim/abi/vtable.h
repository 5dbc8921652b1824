// Reads a C++ vtable that may not be one: every address is checked first.
#pragma once

#include "common/os/image.h"

// How many slots in a row hold code.
int vtable_length(const struct image *image, void *const *vtable);

// The RTTI name of the class, or of its single base `generations` up; "" if there is none.
const char *vtable_class_name(void *const *vtable, int generations);
