// Hooks in the vtable of each DeviceAPI, through which all data space passes.
#pragma once

#include "abi/layout.h"
#include "common/base/device.h"
#include "hooks/originals.h"

void device_patch(const struct image *image, void **vtable, const struct device_layout *layout);
void device_warn_unknown(const struct image *image);

// Finds the layout of the shared runtime that contains this function.
bool device_layout_of(const void *function, struct device_layout *layout);

// Calls TVM's DeviceAPI::Get, which may be NULL, and hooks what it returns.
typedef void *device_getter(struct device, bool allow_missing);
void *device_get(device_getter *original, struct device device, bool allow_missing);

// TVM never replaces the CPU's DeviceAPI, and asks for it twice per tensor. So once it is hooked,
// it is cached for each of Get's mangled names. device_keep_cpu returns whether it was cached.
bool device_keep_cpu(enum original getter, void *api);
void *device_kept_cpu(enum original getter);

// Hooks a device that TVM reached without DeviceAPI::Get. Safe for the CPU, and for any device
// that has just served a request. Returns whether its vtable is patched.
bool device_attach(struct device device);
// The CPU's methods behind TVM's C functions for workspace. NULL until device_attach has found
// them.
const struct workspace_methods *device_cpu_workspace(void);

bool device_api_exists(void);

// Call when another runtime has been loaded.
void device_forget_attached(void);
