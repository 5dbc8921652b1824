// A bounded history of each device's bytes and the process's RSS. Only the program's own
// allocations and kernel calls drive it.
#pragma once

#include "common/os/os.h"

void timeline_start(void);

// Gives the device with this index a history, unless it has one.
void timeline_add_device(uint32_t device);

// Drops every sample.
void timeline_restart(void);

// Makes a sample due.
void timeline_hurry(void);

// Is it time for a sample? Needs no lock.
bool timeline_due(void);

// Call before a level changes: until now it has stood as it is.
void timeline_before_change(void);

// Follows the device's highs between two samples.
void timeline_note_highs(uint32_t device);

// Does that, and takes a sample if one was due at timeline_before_change.
void timeline_update(uint32_t device);
void timeline_sample(struct os_memory memory);

// As of the last sample.
uint64_t timeline_rss(void);
