// How the shim's parts reach each other. Those that take an image are called inside the gate.
#pragma once

#include "abi.h"
#include "core/scratch_state.h"
#include "layout.h"

// Where the running hook was called from.
#define THIS_CALL ((struct call){__builtin_return_address(0), __builtin_dwarf_cfa()})

// start.c: looks at a loaded image, and hooks what it holds of TVM.
void hooks_inspect(const struct image *image);

// start.c: enters the gate. False, and not entered, if the loader cannot be used now.
bool hooks_enter_loader(void);

// scan.c: finds TVM's vtables by their RTTI names.
void scan_image(const struct image *image);

// device.c
void device_patch(const struct image *image, void **vtable, const struct device_layout *layout);
void device_warn_unknown(const struct image *image);

// The layout of the shared runtime that holds this function.
bool device_layout_of(const void *function, struct device_layout *layout);

// Hooks a device that TVM reached without DeviceAPI::Get. Safe for the CPU, and for any device
// that has just served a request. Returns whether its vtable is patched.
bool device_attach(struct device device);
bool device_api_exists(void);
void device_forget_attached(void);

// workspace.c: the vtable's two workspace slots.
typedef void *workspace_alloc_method(void *self, struct device, size_t size, struct ledger_dtype);
typedef void workspace_free_method(void *self, struct device, void *pointer);
void *workspace_alloc(workspace_alloc_method *original, void *self, struct device device,
                      size_t size, struct ledger_dtype dtype, struct call call);
void workspace_free(workspace_free_method *original, void *self, struct device device,
                    void *pointer);

// storage.c
bool storage_is_allocator(const char *class_name);
void storage_patch(const struct image *image, void **vtable, const struct device_layout *layout);

// operators.c: does nothing unless the class is a module of kernels.
void operators_patch(const struct image *image, void **vtable);
