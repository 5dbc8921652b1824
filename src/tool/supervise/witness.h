// A helper process in tvmem's process group. Nobody signals it on purpose, so what reaches it was
// sent to the whole group. It also stays awake while tvmem is stopped.
#pragma once

#include "common/base/base.h"

#include <signal.h>

struct witness {
    pid_t pid; // -1 if it could not start; it then sees nothing and wakes nobody
    int socket;
};

// Call with every signal blocked.
struct witness witness_start(void);
void witness_end(struct witness witness);

// Adds to `counts` the signals that it got since the last call. Those with a value are left out:
// sigqueue cannot address a group.
void witness_collect(struct witness witness, uint64_t counts[NSIG]);

// Has it send SIGCONT to this process whenever `program` is not stopped. 0 ends that.
void witness_watch(struct witness witness, pid_t program);
