// Begins a visit to a phase, and adds it to the phase's figures. The writer does both whenever the
// phase changes, and a reader does them for what the writer has not come to.
#pragma once

#include "ledger/format/phases.h"

// Each gives the `visit` of a site or level for one that begins now. `epoch` must be new.
struct ledger_site_visit visit_begin_site(const struct ledger_site *site);
struct ledger_level_visit visit_begin_level(const struct ledger_level *level, uint64_t time,
                                            uint64_t epoch);

// Has the site had any part in the present visit?
bool visit_involves(const struct ledger_site *site, const struct ledger_device *device);

// `earlier_peak` is the device's in the phase, before this visit is added to that.
void visit_add_site(struct ledger_phase_site *sum, const struct ledger_site *site,
                    const struct ledger_device *device, uint64_t earlier_peak);
void visit_add_level(struct ledger_phase_level *sum, const struct ledger_level *level,
                     const struct ledger_level_visit *visit);

// The process has had this RSS and high-water mark during a visit to the phase.
void visit_note_rss(struct ledger_phase *phase, uint64_t rss, uint64_t kernel_peak, uint64_t time);
