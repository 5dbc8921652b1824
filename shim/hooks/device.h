// Hooks in the vtable of each DeviceAPI, through which all data space passes.
#pragma once

#include "abi/layout.h"
#include "common/base/device.h"
#include "hooks/originals.h"

void device_patch(const struct image *image, void **vtable, const struct device_layout *layout);
void device_warn_unknown(const struct image *image);

// The layout of the shared runtime that holds this function.
bool device_layout_of(const void *function, struct device_layout *layout);

// Calls TVM's DeviceAPI::Get, which may be NULL, and hooks what it returns.
typedef void *device_getter(struct device, bool allow_missing);
void *device_get(device_getter *original, struct device device, bool allow_missing);

// TVM never changes the CPU's DeviceAPI, and asks for it twice per tensor. So once it is hooked it
// is kept, for each spelling of Get. device_keep_cpu returns whether it is kept.
bool device_keep_cpu(enum original getter, void *api);
void *device_kept_cpu(enum original getter);

// Hooks a device that TVM reached without DeviceAPI::Get. Safe for the CPU, and for any device
// that has just served a request. Returns whether its vtable is patched.
bool device_attach(struct device device);
// What TVM's C functions for workspace call on the CPU, once device_attach has found it; else NULL.
const struct workspace_methods *device_cpu_workspace(void);

bool device_api_exists(void);

// Another runtime has been loaded.
void device_forget_attached(void);
