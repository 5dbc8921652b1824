// A bounded history of the CPU's bytes and the process's RSS. Only the program's own allocations
// and kernel calls drive it.
#pragma once

#include "os/os.h"

void timeline_start(void);

// Drops every sample.
void timeline_restart(void);

// Makes a sample due.
void timeline_hurry(void);

// Is it time for a sample? Needs no lock.
bool timeline_due(void);

// Follows the highs, and takes a sample if one is due.
void timeline_update(void);
void timeline_sample(struct os_memory memory);

// As of the last sample.
uint64_t timeline_rss(void);
