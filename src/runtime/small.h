// The fast path for small tensors on cpu:0. One that is of a habit (runtime/habits.h) bypasses the
// router and TVM, and goes on the thread's tab (runtime/tab.h).
#pragma once

#include "runtime/request.h"

#define SMALL_LIMIT (16 * KIB)

// Allocates and records, or returns NULL to send the request through the router.
void *small_try_alloc(const struct tensor_ask *ask, const struct walk_origin *origin);

// Frees the block if it is on this thread's tab.
bool small_try_free(struct device device, void *pointer);

// The router has just recorded this block. Needs the lock, and the thread's tab closed.
void small_learn(const struct request *request, const struct block *block);
