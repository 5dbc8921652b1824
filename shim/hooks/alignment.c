// TVM can be built to align workspace to more than the usual 64 or 128 bytes, and its kernels then
// count on that. The figure is a constant in its code, so each runtime is asked for one block.
#include "hooks/alignment.h"

#include "common/os/unwinding.h"
#include "preload/track/scratch.h"

enum { MOST_RUNTIMES = 8 };

static const void *_Atomic asked[MOST_RUNTIMES];
static atomic_uint asked_count;
static atomic_bool ever_answered;

static THREAD_LOCAL bool asking;
static THREAD_LOCAL size_t answer;

bool alignment_is_probe(size_t alignment) {
    if (LIKELY(!asking))
        return false;
    answer = max_u64(answer, alignment);
    return true;
}

UNWINDING_HANDLER(alignment_unwinding, asking = false)

NOINLINE static void ask(const struct workspace_methods *methods, struct device device) {
    static const struct ledger_dtype bytes = {.code = DTYPE_UNSIGNED, .bits = 8, .lanes = 1};
    ON_UNWINDING(alignment_unwinding);
    asking = true;
    answer = 0;
    void *block = methods->alloc(methods->self, device, 1, bytes);
    if (block)
        methods->free(methods->self, device, block);
    asking = false;
    // A runtime has two ways in, and the second finds the first one's block in the pool. But if no
    // hook lies behind the pool, only the address can tell.
    if (answer)
        ever_answered = true;
    else if (block && !ever_answered)
        answer = (size_t)1 << __builtin_ctzl((uintptr_t)block | LEAST_PAGE_BYTES);
    scratch_require_alignment(answer);
}

void alignment_learn(const struct workspace_methods *methods, struct device device) {
    for (size_t i = 0; i < MOST_RUNTIMES; i++)
        if (asked[i] == (const void *)methods->alloc)
            return;
    ask(methods, device);
    asked[asked_count++ % MOST_RUNTIMES] = methods->alloc;
}
