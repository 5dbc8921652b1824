// Lets a hook clean up when an exception, or a thread's cancellation, unwinds through it.
//
// The usual way, -fexceptions, calls into libgcc_s. Depending on that would force the system's copy
// on every program, and would not work in a program that throws with another unwinder. Instead the
// hook names a handler as its frame's personality routine. Every unwinder calls that routine while
// the frame is still intact, and the routine never calls the unwinder.
//
// A handler is not told which frame it was called for, and must find that in thread-local state. So
// a function that uses ON_UNWINDING must have a frame of its own (it is NOINLINE, or only called
// through a pointer), and may call code that throws only while that state is set. The build turns
// off the optimizations that split a function in two.
#pragma once

#include <unwind.h>

#define UNWINDING_HANDLER(name, statement)                                                         \
    __attribute__((used)) _Unwind_Reason_Code name(int version, _Unwind_Action actions,            \
                                                   _Unwind_Exception_Class class, void *exception, \
                                                   void *context) {                                \
        if (actions & _UA_CLEANUP_PHASE)                                                           \
            (statement);                                                                           \
        return _URC_CONTINUE_UNWIND;                                                               \
    }

// 0x1b is DW_EH_PE_pcrel | DW_EH_PE_sdata4: the address is stored as a four-byte relative offset.
#define ON_UNWINDING(handler) __asm__ volatile(".cfi_personality 0x1b, " #handler)
