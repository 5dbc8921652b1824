// Guesses which kernel a request for storage is for. Storage is named by the kernel that follows
// it, and after a failed request none does.
#pragma once

#include "preload/state/thread.h"

// The VM looks its kernels up in the order in which its code first calls them. Needs the lock.
void successors_note_lookup(ledger_ref op);

// The storage that the thread has just taken was for `next`.
void successors_learn(const struct thread *thread, ledger_ref next);

// For the storage that the thread asks for now. 0 if there is no telling.
ledger_ref successors_expected(const struct thread *thread);
