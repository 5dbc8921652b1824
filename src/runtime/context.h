// What a thread is running, as far as that tells its allocations apart.
#pragma once

#include "ledger/format.h"

#include <stdatomic.h>
#include <string.h>

// What the tasks of a parallel launch are told of the thread that launched them. Its stacks are
// finished records, since that thread goes on running.
struct launcher {
    ledger_ref native_stack, python_stack;
    atomic_bool *needed; // a task that allocates sets this
};

struct context {
    ledger_ref op;
    struct launcher launcher;
};

// The part of a context that tells sites apart: a caller keeps its site while this stays the same.
// It is hashed and compared whole, so its fields are all of 32 bits.
struct context_key {
    ledger_ref op, launcher_stack;
};

static inline struct context_key context_key_of(const struct context *context) {
    return (struct context_key){.op = context->op,
                                .launcher_stack = context->launcher.native_stack};
}

static inline bool context_key_equal(struct context_key a, struct context_key b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

// For mixing into a hash.
static inline uint64_t context_key_sum(struct context_key key) {
    uint32_t words[sizeof key / sizeof(uint32_t)];
    uint64_t sum = 0;
    memcpy(words, &key, sizeof key);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i];
    return sum;
}
