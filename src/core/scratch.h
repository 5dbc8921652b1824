// The lock-free path for small CPU workspace.
//
// The peak counts a thread's small blocks at a charge. While they stay within it, allocating and
// freeing write only the thread's own state and its own sites. Going above it, or any other use of
// the lock, resets the charge to what is live. One thread's peak is therefore exact, and other
// threads add at most their high-water marks.
#pragma once

#include "core/thread.h"

#define SCRATCH_LIMIT (256 * KIB)
enum { SCRATCH_ALIGNMENT = 128 }; // what the most demanding TVM version expects

// Allocates and records, or returns NULL to send the request the general way.
void *scratch_try_alloc(struct device device, size_t size, struct call call);

enum scratch_freed { SCRATCH_UNKNOWN, SCRATCH_FREED, SCRATCH_FOR_TVM };

// Ends the use of a block that is on this thread's stack, and frees it unless it is TVM's.
enum scratch_freed scratch_free(struct thread *thread, void *pointer);

// The entry for this call in the thread's current context. Call without the lock.
struct caller *scratch_caller(struct thread *thread, struct device device, struct call call);

// Records a block from the general way; false if it belongs in the block table instead.
bool scratch_record(struct thread *thread, struct caller *caller, const struct ledger_block *block, void *pointer, bool routed);

// Resets the charge. Sites with nothing live leave the list unless `keep`. The caller holds the lock.
void scratch_charge(struct thread *thread, bool keep);

void scratch_forget_callers(struct thread *thread);

// Return addresses may now mean other code: every thread forgets its callers.
void scratch_note_load(void);
