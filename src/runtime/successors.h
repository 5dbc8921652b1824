// Guesses which kernel a request for storage is for. Storage is named by the kernel that follows
// it, and after a failed request none does.
#pragma once

#include "ledger/format.h"

// The VM looks its kernels up in the order in which its code first calls them. Needs the lock.
void successors_note_lookup(ledger_ref op);

// Storage that came after the kernel `last`, which may be 0, was for `next`.
void successors_learn(ledger_ref last, ledger_ref next);

// 0 if there is no telling.
ledger_ref successors_expected(ledger_ref last);
