// The router decides who allocates, and has the result recorded.
//
// One allocation can pass through several hooks: each calls TVM, which calls the next. They share
// one request. The outermost hook determines its role and its bytes in use. The innermost supplies
// the memory, and determines the bytes held. Every allocating hook has this shape:
//
//     ROUTER_FRAME(frame);
//     struct admitted admitted = router_enter_sized(&frame, &ask, size);
//     void *pointer = router_supply(admitted, alignment);   // only a hook that may be innermost
//     if (!pointer)
//         pointer = original(admitted.size);
//     return router_leave(admitted.entered, pointer);
//
// Each step takes a value that only an earlier one returns, so a hook that skips a step does not
// compile. Assertions catch a repeated step. A hook that fails need not call router_leave. When
// nothing can be recorded, the steps still work, and leave the allocation to TVM.
#pragma once

#include "common/os/unwinding.h"
#include "preload/alloc/repeats.h"
#include "preload/state/thread.h"
#include "preload/track/request.h"

// One hook's part in a request. Its fields are private to the router.
struct router_frame {
    enum { FRAME_DECLARED, FRAME_ENTERED, FRAME_SUPPLIED, FRAME_ASKED_TVM, FRAME_LEFT } step;
    struct router_frame *enclosing; // the next one up the stack
    struct request *request;        // NULL, `own`, or that of a hook further out
    size_t size_from_tvm;           // the size asked of TVM; valid in FRAME_ASKED_TVM
    struct request own;
};

// Put this first in a hook. It closes the hook's request on return and on an exception, which is
// how TVM reports failure. common/os/unwinding.h has the rules for such a function.
#define ROUTER_FRAME(name)                          \
    ON_UNWINDING(router_unwinding);                 \
    struct router_frame name CLEANUP(router_close); \
    router_declare(&(name), WALK_FROM_CALLER)
void router_declare(struct router_frame *frame, struct walk_origin origin);
void router_close(struct router_frame *frame);

struct entered {
    struct router_frame *frame;
};

// For a hook that is given a shape, and leaves the size to TVM. `dimensions` is -1 if unknown.
struct entered router_enter_shaped(struct router_frame *frame, const struct ask *ask,
                                   int dimensions, const int64_t *shape);

struct admitted {
    struct entered entered;
    size_t size; // what to ask TVM for; over the limit, a size that TVM must refuse
};

// For a hook that is given a size.
struct admitted router_enter_sized(struct router_frame *frame, const struct ask *ask, size_t size);

// In place of router_enter_shaped or router_enter_sized, for a call that goes to TVM unrecorded.
struct admitted router_pass(struct router_frame *frame, size_t size);

// Allocates from the scope's heap. On NULL the hook must ask TVM instead, and an exception from TVM
// counts as a failed allocation.
void *router_supply(struct admitted admitted, size_t alignment);

// Takes the hook's result, and returns it. The outermost hook records it as in use.
void *router_leave(struct entered entered, void *pointer);

// Did this frame open the request, instead of joining one?
bool router_is_outermost(const struct router_frame *frame);

// Is a request for this device open on this thread?
bool router_is_open(struct device device);

// For the hook of TVM's storage pool: must the pool be emptied before this allocation? It holds
// blocks when preload/alloc/repeats.h sends them there, and when a shortage of address space keeps
// tvmem from bypassing it.
bool router_must_empty_pool(struct admitted admitted, struct repeats *repeats);

// The next three apply preload/track/gpu_pool.h.

// For the hook of a GPU's pool: replaces the size with the one to ask the pool for.
struct admitted router_fit(struct admitted admitted, void *allocator, void (*clear)(void *));

// For any allocator's hook: the size to store in its buffer, in place of TVM's `size`.
size_t router_fitted_size(struct entered entered, size_t size);

// For a device's hook, just before it calls TVM.
void router_make_way(struct admitted admitted);
