// Gives the free pages of all heaps back to the kernel, when asked or when alloc/idle.h says so.
#pragma once

#include "alloc/allocator.h"

// For a heap that has an arena. Not to be called from two threads at once.
void purge_add_heap(struct heap *heap);

// As idle_configure.
void purge_set_cap(uint64_t cap);

// It is called with none of the shim's locks held.
void purge_set_observer(void (*before_purge)(void));

// The bytes in use have changed. This may purge.
void purge_note_use(int64_t change);

// Idle bytes that were excused may no longer be.
void purge_note_unexcused(void);

void purge_all(void);

// Leaves alone the heaps that arena_excused excuses.
void purge_unexcused(void);

// For the timer, as the idle policy's functions of these names.
bool purge_worth_sweeping(void);
void purge_begin_window(void);
bool purge_was_unneeded(void);
