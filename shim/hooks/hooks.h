// How the shim's parts reach each other.
#pragma once

#include "abi/abi.h"
#include "abi/layout.h"
#include "runtime/callers.h"

// Where the running hook was called from.
#define THIS_CALL ((struct call){__builtin_return_address(0), __builtin_dwarf_cfa()})

// start.c: looks at a loaded image, and hooks what it holds of TVM. Call inside the gate.
void hooks_inspect(const struct image *image);

// libc_calls.c: makes the image's calls that set limits, lock memory or change namespaces tell
// the shim; the first time, every image's. Call only during a load, when all are fully relocated.
void libc_calls_watch(const struct image *image);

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
struct workspace_methods {
    workspace_alloc_method *alloc;
    workspace_free_method *free;
    void *self;
};
void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call);
void workspace_free(workspace_free_method *original, void *self, struct device device,
                    void *pointer);

// alignment.c: makes workspace as aligned as this runtime's own. Call outside any request.
void alignment_learn(const struct workspace_methods *methods, struct device device);

// alignment.c: is the running request the one that it makes? Then it must go to TVM unrecorded.
// `alignment` is what TVM asks for, or 0.
bool alignment_is_probe(size_t alignment);

// storage.c
bool storage_is_allocator(const char *class_name);
void storage_patch(const struct image *image, void **vtable, const struct device_layout *layout);

// storage.c: makes sure that MemoryManager::Clear has an allocator to call.
void storage_ensure_allocator(void);

// ffi_version.c. The second warns when it returns false.
void ffi_version_note_image(const struct image *image);
bool ffi_version_allows_wrappers(void);

// operators.c: does nothing unless the class is a module of kernels.
void operators_patch(const struct image *image, void **vtable);
