// The router decides who allocates, and records what happened.
//
// One allocation can pass through several hooks, each calling TVM, which calls the next. The
// outermost opens a request, and gives the role and the bytes in use; the innermost supplies the
// memory, and gives the bytes held. Every allocating hook has this shape:
//
//     REQUEST(own);
//     struct request *request = router_enter(&own, device, role, mem_scope);
//     ... router_admit, then router_route or TVM's original ...
//     return router_leave(&own, pointer);
//
// A NULL request, which means that nothing can be recorded, is accepted everywhere.
#pragma once

#include "os/unwinding.h"
#include "runtime/thread.h"

struct request {
    struct request *enclosing; // the next REQUEST up the stack, open or not
    struct walk_origin origin; // the hook's caller
    struct thread *thread;     // NULL unless this is the outermost
    struct request *outer;     // an open request on another device, as under RPC
    struct device device;
    enum ledger_role role;
    const char *mem_scope;
    struct scope *scope;
    struct call call; // workspace only
    bool sized, reserved, refused, failing, finished;
    bool pooled;  // a hook further in sized it, and TVM may answer from a pool
    void *backed; // the pointer that `backing` describes, until it is in the table
    struct backing backing;
    struct ledger_block block;
};

// Opens a hook, and closes the request however the hook ends: TVM reports failure by throwing.
// os/unwinding.h has the rules for such a function.
#define REQUEST(name)                          \
    ON_UNWINDING(router_unwinding);            \
    struct request name CLEANUP(router_close); \
    router_declare(&(name), WALK_FROM_CALLER)
void router_declare(struct request *own, struct walk_origin origin);
void router_close(struct request *own);

// Returns the open request for this device, which is `own` if there was none.
// `mem_scope` may be NULL, and must outlive the request.
struct request *router_enter(struct request *own, struct device device, enum ledger_role role,
                             const char *mem_scope);
struct request *router_enter_workspace(struct request *own, struct device device, struct call call);

uint64_t router_bytes_of(int dimensions, const int64_t *shape, struct ledger_dtype dtype);

// The first description counts. `dimensions` is -1 where only the dtype is known.
void router_describe(struct request *request, int dimensions, const int64_t *shape,
                     struct ledger_dtype dtype);

// The first size counts. Returns the size to ask TVM for: over the limit, one that it must refuse.
size_t router_admit(struct request *request, size_t size);

// Memory from the scope's heap, or NULL if TVM must allocate. In that case the innermost hook
// calls TVM and then router_backed; an exception in between is a failed allocation.
enum { ROUTER_NEVER = 0 }; // as the alignment: leave this one to TVM
void *router_route(struct request *request, size_t size, size_t alignment);
void router_backed(struct request *request, void *pointer, size_t size);

// Records `pointer` as in use if `own` is the outermost request, and returns it.
void *router_leave(struct request *own, void *pointer);

enum release {
    RELEASE_USE,       // TVM keeps the memory, or will free it through another hook
    RELEASE_IF_ROUTED, // as RELEASE_USE, but tvmem's own memory is freed: this bypasses a pool
    RELEASE_WORKSPACE, // as RELEASE_IF_ROUTED, for this thread's workspace alone
    RELEASE_ALL,
};

// Returns true if tvmem freed the block. Otherwise the hook must pass it to TVM.
bool router_release(struct device device, void *pointer, enum release how);

// This request comes through an allocator that keeps nothing, so its scope may not keep either.
void router_note_unpooled(struct request *request);

// Does TVM's own pool hold far more than this request's scope needs, while tvmem cannot bypass it
// for want of room?
bool router_pool_overgrown(struct request *request);
