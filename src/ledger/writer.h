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

// These two need no lock. ledger_add_warning returns false for a repeat or when the list is full.
bool ledger_add_warning(const char *text, bool printed);
void ledger_add_hook(enum ledger_hook hook);

// The child of a fork continues with a private copy.
void ledger_before_fork(void);
void ledger_after_fork(bool child);
