// The ledger's phases, and which is the present one. ledger/format/phases.h has the terms.
#pragma once

#include "common/base/base.h"
#include "ledger/format/phases.h"

// The ledger's records of what each site, scope and device had in each phase.

// A point in the run.
struct phase_point {
    uint64_t time, calls;
};

// Begins the first phase: the last one that was named so far, or else LEDGER_FIRST_PHASE.
void phase_table_start(void);

// In a forked child: all phases are dropped, and one begins as above.
void phase_table_restart(uint64_t calls);

// NULL before phase_table_start.
struct ledger_phase *phase_table_present(void);
uint32_t phase_table_index(void);

uint32_t phase_table_count(void);
struct ledger_phase *phase_table_at(uint32_t index);

// Ends the present visit and begins one to the phase with this name, which must fit and be UTF-8.
// Before phase_table_start it only keeps the name.
void phase_table_enter(const char *name, struct phase_point point);

// Is the run still to be split at its first kernel? Needs no lock.
bool phase_table_awaits_kernel(void);
void phase_table_enter_at_kernel(struct phase_point point);

// The process has had this RSS and high-water mark in the present phase.
void phase_table_note_rss(uint64_t rss, uint64_t kernel_peak, struct phase_point point);

// The places in the ledger where `tvmem mark` asks for phases.

void marks_start(void);

// In a forked child: a mark that came during the fork has the parent's time and RSS.
void marks_inherit(void);

// Enters the phase of each mark that waits, in their order.
void marks_take(uint64_t calls);
