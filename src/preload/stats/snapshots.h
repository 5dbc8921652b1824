// The ledger's snapshots of the RSS: the run's last two, and one for each phase. Every function
// needs the lock.
#pragma once

#include "ledger/format/phases.h"
#include "ledger/format/rss.h"

void snapshots_start(void);

// Drops the run's snapshots, in a forked child.
void snapshots_restart(void);

struct ledger_moment snapshots_moment(void);

// The serial number that the next snapshot will have.
uint64_t snapshots_next_serial(void);

// Overwrites the older of the two.
void snapshots_store(const struct ledger_snapshot *snapshot);

// NULL until one has been stored.
struct ledger_snapshot *snapshots_latest(void);

// Counts bytes that were freed to malloc while Python was shutting down.
void snapshots_note_freed_at_exit(uint64_t bytes);

// The next three keep the fields of a snapshot that describe the whole run. `rss` is the maximum
// since the last call, and `has_grown` tells whether much has been allocated since then.
void snapshots_note_rss(uint64_t rss, bool has_grown);
struct ledger_compiler snapshots_compiler(void);
void snapshots_set_compiler(struct ledger_compiler changed);

// The present phase keeps one snapshot of its own, if it has room.
bool snapshots_phase_has_room(void);
void snapshots_store_for_phase(const struct ledger_snapshot *snapshot,
                               const struct ledger_phase_host hosts[LEDGER_PHASE_HOSTS]);

// NULL until one has been stored.
struct ledger_snapshot *snapshots_of_phase(void);
