// One allocation on its way through the hooks. preload/track/router.h drives it through these
// states:
//
//     OPEN --> ADMITTED -------> SUPPLIED --> RECORDED
//       |         |                 ^
//       |         `--> WITH_TVM ----'
//       `--> OVER_LIMIT --> REFUSED
//
// It can also be recorded from any earlier state, since TVM may answer from a pool without calling
// the next hook. And TVM may allocate more than once for it. A request that ends as WITH_TVM or
// REFUSED has failed.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"
#include "preload/alloc/fit.h"
#include "preload/state/thread.h"

// The user's limit on CPU tensors and storage. Workspace is never refused. Needs no lock.

bool limit_applies(struct device device, enum ledger_role role);

// Counts the bytes against the limit, unless they would pass it.
void limit_give_back(uint64_t bytes);

enum request_state {
    REQUEST_OPEN,       // no hook has given its size yet
    REQUEST_ADMITTED,   // its size is known, and within the limit
    REQUEST_OVER_LIMIT, // its size is known and too large, but no hook has refused it yet
    REQUEST_REFUSED,    // the hook that would have supplied it makes TVM fail instead
    REQUEST_WITH_TVM,   // tvmem has no memory for it, and TVM has not given any yet
    REQUEST_SUPPLIED,   // it has memory
    REQUEST_RECORDED,   // it is counted as in use
};

// What a hook has been asked for.
struct ask {
    struct device device;
    enum ledger_role role;
    struct ledger_dtype dtype;
    const char *mem_scope; // may be NULL; it must outlive the hook's frame
    struct call call;      // for workspace
    bool pooled;           // TVM may answer from a pool, whose blocks are held already
    bool fills_pool;       // TVM's workspace pool asks, so the block is held and not yet in use
    bool kept;             // the heap may keep its pages once it is freed, in place of TVM's pool
};

// What preload/track/gpu_pool.h has made of a request. The rest is unset while `pool` is NULL.
struct fitting {
    struct gpu_pool_state *pool;
    struct fit_ask ask;
    struct fit_choice choice;
    bool is_served;
};

struct request {
    enum request_state state;
    struct ask ask; // the outermost hook's, but `pooled` or `kept` if any hook's is
    struct thread *thread;
    struct request *outer;     // an open request on another device, as under RPC
    struct walk_origin origin; // the outermost hook's caller
    struct scope *scope;       // NULL until request_scope
    struct ledger_block block;
    uint64_t reserved; // bytes taken from the limit, until a recorded block takes them over

    // The latest memory supplied, until it is in the block table; `pending` is NULL otherwise.
    void *pending;
    struct backing backing;

    // TVM's pool answers a refusal by freeing its idle blocks, and asks once more.
    unsigned refusals;
    uint64_t idle_at_refusal; // in the scope, at the first

    struct fitting fitting;
    uint64_t claimed; // see gpu_pool_make_way
};

// Makes it the thread's open request. Its `origin` is left as it is.
void request_open(struct request *request, struct thread *thread, const struct ask *ask);
void request_close(struct request *request);

// NULL if there is no room for one.
struct scope *request_scope(struct request *request);

// The first description counts. `dimensions` is -1 where only the dtype is known.
void request_describe(struct request *request, int dimensions, const int64_t *shape,
                      struct ledger_dtype dtype);

// Each of the next four is a step between states.

// The first size counts.
void request_admit(struct request *request, size_t size);
void request_leave_to_tvm(struct request *request);
void request_supplied(struct request *request, void *pointer, struct backing backing);
void request_recorded(struct request *request);

bool request_is_over_limit(const struct request *request);
bool request_has_failed(const struct request *request);

uint64_t request_bytes_of(int dimensions, const int64_t *shape, struct ledger_dtype dtype);
