// Walks the calling thread's native stack, and recognizes a stack that it has walked before.
//
// A walk depends only on the registers that it starts from and on the words that it reads: return
// addresses, and saved frame pointers where a frame's size varies. A trace lists those. If they are
// all the same again, so is the stack, and comparing them costs far less than walking.
#pragma once

#include "common/base/base.h"

// A frame to start from.
struct walk_origin {
    uintptr_t return_address, stack_pointer, frame_pointer;
};

// The caller of the current function. Using this forces that function to have a frame pointer.
#define WALK_FROM_CALLER                                          \
    ((struct walk_origin){(uintptr_t)__builtin_return_address(0), \
                          (uintptr_t)__builtin_dwarf_cfa(),       \
                          *(uintptr_t *)__builtin_frame_address(0)})

enum { WALK_TRACE_WORDS = 128 };

struct walk_word {
    uint32_t offset; // from the origin's stack pointer
    uint64_t value;
} __attribute__((packed));

// Starts zeroed, and then matches nothing.
struct walk_trace {
    struct walk_origin origin;
    bool used_frame_pointer; // the walk depended on the origin's frame pointer
    unsigned count;
    struct walk_word words[WALK_TRACE_WORDS];
};

struct walk {
    struct walk_origin origin;
    const struct walk_origin *beyond; // where to resume after code with no unwind tables, or NULL
    uintptr_t skip_from, skip_to;     // code whose frames are left out
    unsigned max;                     // the maximum number of frames

    // Either may be NULL.
    uintptr_t *addresses;     // gets the return addresses, innermost first
    struct walk_trace *trace; // gets the trace, or one that matches nothing

    unsigned count;
    uint64_t hash; // of the return addresses
};

// Every word is checked before it is read.
void walk_run(struct walk *walk);

// Is the stack the same as when `trace` was made? The trace must be from this thread, with no
// library loaded since.
bool walk_matches(const struct walk_trace *trace, const struct walk_origin *origin);

// Call once, on the main thread.
void walk_prepare(void);

// Is the address on the thread's own stack, and not on a coroutine's or a signal stack? If so,
// everything from there to the top of the stack can be read.
bool walk_own_stack_reaches(uintptr_t stack_pointer);

// Does this word lie in the part that walk_own_stack_reaches has confirmed?
bool walk_own_stack_holds(uintptr_t address);
