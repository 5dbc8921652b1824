// How to get from an x86-64 stack frame to its caller's. libunwind works that out from the unwind
// tables, once for each place in the code.
#pragma once

#include "base/base.h"

// The CFA is the caller's stack pointer, and the return address lies in the word below it.
enum frame_kind {
    FRAME_UNKNOWN,   // JIT code, or code whose tables are missing or beyond this scheme
    FRAME_OUTERMOST, // it has no caller
    FRAME_FIXED,     // the CFA is the stack pointer plus `offset`
    FRAME_BASED,     // the CFA is the frame pointer plus `offset`
    FRAME_REALIGNED, // the CFA is stored at the frame pointer plus `offset`
    FRAME_SIGNAL,    // the stack pointer is at the kernel's ucontext_t
};

struct frame_layout {
    int32_t offset;
    // Where the caller's frame pointer is saved: from the CFA, or in a realigned frame from the
    // frame pointer.
    int16_t saved_offset;
    bool saves_frame_pointer;
    uint8_t kind;
};

// Sets libunwind up. Until then, and if it returns false, every layout is unknown.
bool frame_layout_start(void);

// For the instruction that holds `address`.
struct frame_layout frame_layout_at(uintptr_t address);

// Addresses may now mean other code.
void frame_layout_forget(void);
