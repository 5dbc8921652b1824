// Begins a visit to a phase, and adds a visit to its phase's figures. The writer does both whenever
// the phase changes. A reader does them for the current visit, and for marks that are still
// waiting.
#pragma once

#include "ledger/format/phases.h"

// These return the `visit` field of a site or level for a visit that begins now. `epoch` must be
// new.
struct ledger_site_visit visit_begin_site(const struct ledger_site *site);
struct ledger_level_visit visit_begin_level(const struct ledger_level *level, uint64_t time,
                                            uint64_t epoch);

// Has the site had any live bytes, allocations or failures in the current visit?
bool visit_involves(const struct ledger_site *site, const struct ledger_device *device);

// `earlier_peak` is the device's peak in the phase, before this visit is added.
void visit_add_site(struct ledger_phase_site *sum, const struct ledger_site *site,
                    const struct ledger_device *device, uint64_t earlier_peak);
void visit_add_level(struct ledger_phase_level *sum, const struct ledger_level *level,
                     const struct ledger_level_visit *visit);

// Records a reading of the RSS and its high-water mark, taken during a visit to the phase.
void visit_note_rss(struct ledger_phase *phase, uint64_t rss, uint64_t kernel_peak, uint64_t time);
