// The router decides who allocates, and has the result recorded.
//
// One allocation can pass through several hooks, each calling TVM, which calls the next. They share
// one request. The outermost gives its role and its bytes in use; the innermost supplies the
// memory, and gives the bytes held. Every allocating hook has this shape:
//
//     ROUTER_FRAME(frame);
//     struct admitted admitted = router_enter_sized(&frame, &ask, size);
//     void *pointer = router_supply(admitted, alignment);   // only a hook that may be innermost
//     if (!pointer)
//         pointer = original(admitted.size);
//     return router_leave(admitted.entered, pointer);
//
// Each step takes a value that only an earlier one returns, so a hook that skips one does not
// compile. Assertions catch a step that is repeated. A hook that fails need not leave.
// All steps work when nothing can be recorded, and then leave the allocation to TVM.
#pragma once

#include "common/os/unwinding.h"
#include "preload/alloc/repeats.h"
#include "preload/state/thread.h"
#include "preload/track/request.h"

// Gets the recording going again after the ledger has had no room.

// One hook's part in a request. Its fields are the router's.
struct router_frame {
    enum { FRAME_DECLARED, FRAME_ENTERED, FRAME_SUPPLIED, FRAME_ASKED_TVM, FRAME_LEFT } step;
    struct router_frame *enclosing; // the next one up the stack
    struct request *request;        // NULL, `own`, or that of a hook further out
    size_t size_from_tvm;           // in FRAME_ASKED_TVM
    struct request own;
};

// Opens a hook, and closes its request however the hook ends: TVM reports failure by throwing.
// common/os/unwinding.h has the rules for such a function.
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
    size_t size; // to ask TVM for. Over the limit, it is one that TVM must refuse
};

// For a hook that is given a size.
struct admitted router_enter_sized(struct router_frame *frame, const struct ask *ask, size_t size);

// In place of either, for a call that must go to TVM unrecorded.
struct admitted router_pass(struct router_frame *frame, size_t size);

// Memory from the scope's heap. Or NULL, and then the hook must ask TVM: an exception from there
// is a failed allocation.
void *router_supply(struct admitted admitted, size_t alignment);

// Takes the hook's result, and returns it. The outermost hook records it as in use.
void *router_leave(struct entered entered, void *pointer);

// Has this frame opened a request, where none was open?
bool router_is_outermost(const struct router_frame *frame);

// Is a request for this device open on this thread?
bool router_is_open(struct device device);

// For the hook of TVM's storage pool: must that be emptied first? It fills as
// preload/alloc/repeats.h says, and when tvmem cannot bypass it for want of room.
bool router_must_empty_pool(struct admitted admitted, struct repeats *repeats);

// These three serve preload/track/gpu_pool.h.

// For the hook of a GPU's pool: the size to ask it for instead.
struct admitted router_fit(struct admitted admitted, void *allocator, void (*clear)(void *));

// For any allocator's hook: the size that its buffer must carry, in place of TVM's `size`.
size_t router_fitted_size(struct entered entered, size_t size);

// For a device's hook, just before it calls TVM.
void router_make_way(struct admitted admitted);
