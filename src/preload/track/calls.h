// Counts the program's calls: to a VM's function that runs a kernel, or to a kernel outside any VM.
#pragma once

#include "common/base/device.h"
#include "common/os/unwinding.h"

// Opens a function that runs one of a VM's, however that ends. common/os/unwinding.h has the rules
// for such a function.
#define CALLS_VM_FRAME(name, identity) \
    ON_UNWINDING(calls_unwinding);     \
    bool name CLEANUP(calls_leave_vm) = calls_enter_vm(identity)
bool calls_enter_vm(uint32_t identity);
void calls_leave_vm(const bool *entered);

// The kernel that is about to run gets this tensor.
void calls_note_tensor(struct device device, const void *pointer);

// A kernel has returned, and has not yet been left.
void calls_end_kernel(bool failed);
