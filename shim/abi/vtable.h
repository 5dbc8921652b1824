// Reads what may or may not be a C++ vtable. Every address is checked before it is read.
#pragma once

#include "common/os/image.h"

// The number of consecutive slots that point at code.
int vtable_length(const struct image *image, void *const *vtable);

// The RTTI name of the class, or of its single base `generations` up; "" if there is none.
const char *vtable_class_name(void *const *vtable, int generations);
