// The ledger records that divide a run into phases. format.h has the rules for all records.
//
// A *phase* is a name, and a *visit* is one continuous period of the run under that name. Sites,
// scopes and devices keep the figures of the current visit in their own records. When the visit
// ends, the writer adds them to the phase's records. A reader does the same for the visit that has
// not ended. Both use visit.h.
#pragma once

#include "ledger/format/format.h"

enum {
    LEDGER_PHASES = 64, // a host site has a bit for each
    LEDGER_PHASE_NAME_BYTES = 128,
    LEDGER_PHASE_HOSTS = 32,
    LEDGER_MARKS = 64,
};

#define LEDGER_FIRST_PHASE "startup"
#define LEDGER_KERNEL_PHASE "work"         // from the first kernel on, unless one was named before
#define LEDGER_LAST_PHASE "(later phases)" // stands for every name that has no room

// Other records refer to a phase by its index among these.
struct ledger_phase {
    char name[LEDGER_PHASE_NAME_BYTES];
    uint64_t visits; // 0 if it is left over from before a fork
    uint64_t serial; // of its latest visit. The phase with the highest is the current one

    uint64_t start_time, first_call; // of its first visit
    uint64_t visit_call;             // the count of calls when its latest visit began
    uint64_t end_time, end_call;     // of the latest visit that has ended
    uint64_t calls;                  // in the visits that have ended

    uint64_t peak_rss, peak_rss_time;
    uint64_t rss, kernel_peak; // the latest RSS in the phase, and the process's high-water mark
    uint64_t visit_rss;        // when its latest visit began
    uint64_t work_rss;         // at the first RSS sample after that visit's last call, or 0
    uint64_t rss_growth;       // over the visits that have ended; signed, as its two's complement

    ledger_ref snapshot, hosts; // what its peak RSS was made of; 0 if there was no room
    uint64_t is_incomplete;     // the ledger had no room for some of its other figures
};

// Says which phase, and which site, scope or device, some figures belong to. The writer hashes and
// compares it whole.
struct ledger_phase_key {
    uint32_t phase;
    uint32_t index;  // of the device, or else of the scope
    ledger_ref site; // 0 for a level, and for the scope's overflow entry
    uint32_t is_device;
};

// A site entry's figures over the visits that have ended. All of them include small workspace.
struct ledger_phase_site {
    struct ledger_phase_key key;
    uint64_t at_peak, blocks_at_peak; // its share of the phase's peak
    uint64_t allocations, frees, failures;
    uint64_t live;   // at the end of the latest visit
    uint64_t growth; // in bytes; signed, as its two's complement
};

// The same for a scope or a device.
struct ledger_phase_level {
    struct ledger_phase_key key;
    uint64_t peak, peak_time, peak_held;
    uint64_t held; // at the end of the latest visit
};

// One of the largest host sites in a phase's snapshot. An item with no site stands for the blocks
// and mappings of all the others.
struct ledger_phase_host {
    ledger_ref site;
    uint32_t unused;
    uint64_t resident;
};

// A slot in which `tvmem mark` asks for a phase. The writer handles it before it next counts
// anything, so TVM's figures are split exactly at the mark, however long the program is idle
// afterwards.
struct ledger_mark {
    uint64_t is_waiting; // the tool sets it to 1 last, and the writer back to 0
    uint64_t time;
    uint64_t rss, kernel_peak; // as the tool saw them
    char name[LEDGER_PHASE_NAME_BYTES];
};
