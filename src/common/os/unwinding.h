// Lets a hook clean up when an exception, or a thread's cancellation, unwinds through it.
//
// The compiler's way, -fexceptions, calls into libgcc_s. Needing that library would force the
// system's copy on every program, and it cannot serve a program that throws with another unwinder.
// Instead the hook names a handler as its frame's personality routine. Any unwinder calls that in
// passing, while the frame is still intact, and it needs nothing from the unwinder in return.
//
// A handler is not told which frame it was called for, and finds that in thread-local state. So a
// function that uses ON_UNWINDING must have a frame of its own (it is NOINLINE, or only called
// through a pointer), and must call nothing that throws outside the time for which that state is
// set. The build turns off the optimizations that split a function in two.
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

// 0x1b: the address is stored as four bytes, relative to where they lie.
#define ON_UNWINDING(handler) __asm__ volatile(".cfi_personality 0x1b, " #handler)
