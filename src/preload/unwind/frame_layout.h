// How to get from a stack frame to its caller's. libunwind works that out from the unwind
// tables, once for each place in the code.
#pragma once

#include "common/base/base.h"

// The CFA (canonical frame address) is the caller's stack pointer.
enum frame_kind {
    FRAME_UNKNOWN,   // JIT code, or code whose tables are missing or too complex
    FRAME_OUTERMOST, // it has no caller
    FRAME_FIXED,     // the CFA is the stack pointer plus `offset`
    FRAME_BASED,     // the CFA is the frame pointer plus `offset`
    FRAME_REALIGNED, // the CFA is stored at the frame pointer plus `offset`
    FRAME_SIGNAL,    // the kernel made it, for a handler
};

enum { FRAME_RETURN_BITS = 20, FRAME_SAVED_BITS = 8 };

struct frame_layout {
    int32_t offset;
    // How many words below the CFA the return address lies. 0 if it is still in the link register.
    uint32_t return_depth : FRAME_RETURN_BITS;
    // Where the caller's frame pointer is saved, in words from the return address. In a realigned
    // frame it is in words from the frame pointer.
    int32_t saved_slot : FRAME_SAVED_BITS;
    uint32_t saves_frame_pointer : 1;
    uint32_t kind : 3;
};

static inline uintptr_t frame_return_place(struct frame_layout layout, uintptr_t cfa) {
    return cfa - layout.return_depth * sizeof cfa;
}

static inline uintptr_t frame_saved_place(struct frame_layout layout, uintptr_t cfa,
                                          uintptr_t frame_pointer) {
    uintptr_t from =
        layout.kind == FRAME_REALIGNED ? frame_pointer : frame_return_place(layout, cfa);
    return from + layout.saved_slot * (intptr_t)sizeof cfa;
}

// Sets libunwind up. Until then, and if it returns false, every layout is unknown.
bool frame_layout_start(void);

// The layout at the instruction that contains `address`.
struct frame_layout frame_layout_at(uintptr_t address);

// Drops the cached layouts. Call when a library has been loaded.
void frame_layout_forget(void);
