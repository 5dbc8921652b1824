// Hooks in the vtables of TVM's Allocators, which serve VM storage and outputs.
#pragma once

#include "abi/layout.h"
#include "common/base/device.h"

bool storage_is_allocator(const char *class_name);
void storage_patch(const struct image *image, void **vtable, const struct device_layout *layout);

// Calls TVM's GetOrCreateAllocator, which may be NULL, and hooks what it returns.
typedef void *allocator_getter(struct device, int type);
void *storage_get_allocator(allocator_getter *original, struct device device, int type);

// Makes sure that MemoryManager::Clear has an allocator to call, and so reaches the library's hook.
void storage_ensure_allocator(void);
