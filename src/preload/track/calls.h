// Counts the program's calls: to a VM's function that runs a kernel, or to a kernel outside any VM.
#pragma once

#include "common/base/device.h"
#include "common/os/unwinding.h"

// Put this first in a function that calls a VM function. It leaves the VM on return and on an
// exception. common/os/unwinding.h has the rules for such a function.
#define CALLS_VM_FRAME(name, identity) \
    ON_UNWINDING(calls_unwinding);     \
    bool name CLEANUP(calls_leave_vm) = calls_enter_vm(identity)
bool calls_enter_vm(uint32_t identity);
void calls_leave_vm(const bool *entered);

// Notes a tensor argument of the kernel that is about to run.
void calls_note_tensor(struct device device, const void *pointer);

// Call after a kernel has returned, and before kernel_leave.
void calls_end_kernel(bool failed);
