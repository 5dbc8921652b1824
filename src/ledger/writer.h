// This process's ledger. It begins in private memory and moves into a shared file mapping at the
// same address, so pointers into it stay valid. The caller holds the lock unless noted.
#pragma once

#include "ledger/format.h"

// NULL until ledger_begin succeeds.
extern struct ledger_header *ledger;

bool ledger_begin(void);

// Moves the ledger into a new file. On failure it stays in memory; returns false with errno set.
bool ledger_publish(const char *directory, const char *pattern);

// The file's path; after a failed ledger_publish, the one that was tried.
const char *ledger_path(void);
bool ledger_published(void);

// Appends a record of `size` zeroed bytes that start with `content`. Returns 0 when full.
ledger_ref ledger_append(enum ledger_kind kind, const void *content, size_t content_size,
                         size_t size);

// Has it failed to grow, and is it time to try again? Neither needs the lock.
bool ledger_stalled(void);
bool ledger_retry_due(void);

// Returns true if it has grown after all.
bool ledger_retry(void);

// False if there is no room.
bool ledger_add_warning(const char *text, bool printed);

// Needs no lock.
void ledger_add_hook(enum ledger_hook hook);

// The child of a fork continues with a private copy. If the kernel will not put that at the same
// address, ledger_after_fork returns how far the ledger has moved, and pointers into it must
// follow.
void ledger_before_fork(void);
ptrdiff_t ledger_after_fork(bool child);

static inline void *ledger_rebased(void *pointer, ptrdiff_t moved) {
    return (void *)((uintptr_t)pointer + moved);
}
