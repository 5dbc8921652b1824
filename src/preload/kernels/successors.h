// Guesses which kernel a failed request for storage was for. Storage is normally labelled by the
// kernel that runs next, but after a failure none runs.
#pragma once

#include "preload/state/thread.h"

// Gives a first guess: the VM looks its kernels up in the order in which its code first calls them.
// Needs the lock.
void successors_note_lookup(ledger_ref op);

// Notes that the storage which the thread has just allocated was for the kernel `next`.
void successors_learn(const struct thread *thread, ledger_ref next);

// The kernel that the thread's present request is probably for, or 0 if there is no guess.
ledger_ref successors_expected(const struct thread *thread);
