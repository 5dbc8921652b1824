// Names kernels without symbols, from TVM 0.22.
#pragma once

#include "os/image.h"

// Both do nothing unless the class is a module of kernels, or the Relax VM.
void operators_patch(const struct image *image, void **vtable);
void operators_adopt(void *module);
