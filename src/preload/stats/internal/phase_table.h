// The ledger's phases: which is the present one, what each site, scope and device had in each, and
// the marks by which `tvmem mark` asks for one. ledger/format/phases.h defines the terms.
#pragma once

#include "common/base/base.h"
#include "ledger/format/phases.h"

// A point in the run.
struct phase_point {
    uint64_t time, calls;
};

// Begins the first phase: the last one that was named so far, or else LEDGER_FIRST_PHASE.
void phase_table_start(void);

// In a forked child: drops all phases, and begins one as phase_table_start does.
void phase_table_restart(uint64_t calls);

// NULL before phase_table_start.
struct ledger_phase *phase_table_present(void);
uint32_t phase_table_index(void);

uint32_t phase_table_count(void);
struct ledger_phase *phase_table_at(uint32_t index);

// Ends the present visit and begins one to the phase with this name, which must fit and be UTF-8.
// Before phase_table_start it only keeps the name.
void phase_table_enter(const char *name, struct phase_point point);

// Is a phase still to begin at the first kernel? Needs no lock.
bool phase_table_awaits_kernel(void);
void phase_table_enter_at_kernel(struct phase_point point);

// Notes a reading of the RSS and its high-water mark in the present phase.
void phase_table_note_rss(uint64_t rss, uint64_t kernel_peak, struct phase_point point);

// Adds the table that `tvmem mark` writes to.
void phase_table_start_marks(void);

// In a forked child: clears the time and RSS of marks that came during the fork, since those are
// the parent's.
void phase_table_inherit_marks(void);

// Enters the phase of each waiting mark, oldest first.
void phase_table_take_marks(uint64_t calls);
