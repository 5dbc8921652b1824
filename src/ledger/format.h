// The ledger file, version 1: a header, then records that are appended and never moved.
// Little-endian, with no implicit padding. docs/formats.md says how a version may change.
//
// A `ledger_ref` is a record's offset in the file, and 0 means none. A record refers only to
// records before it. Times are nanoseconds since the ledger began.
#pragma once

#include "base/base.h"

#define LEDGER_MAGIC "\x89TVMEM\r\n"
#define LEDGER_MOST_BYTES (64 * MIB)

enum {
    LEDGER_VERSION = 1,
    LEDGER_DEVICES = 32,
    LEDGER_SCOPES = 96,
    LEDGER_SAMPLES = 512,
    LEDGER_WARNINGS = 16,
    LEDGER_DIMENSIONS = 8,
    LEDGER_NAME_BYTES = 32,
};

typedef uint32_t ledger_ref;

enum ledger_role { ROLE_TENSOR, ROLE_STORAGE, ROLE_WORKSPACE, ROLE_COUNT };

// Bits of ledger_header.hooks.
enum ledger_hook {
    HOOK_DATA_SPACE,
    HOOK_WORKSPACE,
    HOOK_STORAGE,
    HOOK_C_API,
    HOOK_OPERATORS,
    HOOK_PARALLEL,
    HOOK_RTTI,
    HOOK_PYTHON,
    HOOK_COUNT
};

enum ledger_kind { RECORD_TEXT = 1, RECORD_MODULE, RECORD_STACK, RECORD_THREAD, RECORD_SITE };

struct ledger_record {
    uint32_t kind;
    uint32_t size; // of the body that follows; the next record starts at a multiple of 8
};

// RECORD_TEXT: bytes that end in NUL. One that also starts with NUL is a warning for which the
// header had no room: then comes one of these letters, and then its text.
enum { LEDGER_WARNING_PRINTED = 'P', LEDGER_WARNING_UNPRINTED = 'N' };

struct ledger_module {
    ledger_ref path;
    uint16_t is_interpreter;
    uint16_t build_id_size;
    uint8_t build_id[32];
    uint64_t file_size, file_time; // tell a rebuilt file from this one when there is no build id
};

// RECORD_STACK: an array of frames, innermost first.
struct ledger_frame {
    ledger_ref source;   // native: a module, or 0 for JIT code. Python: the file's text
    ledger_ref function; // native: 0. Python: the function's text
    uint64_t position;   // native: the return address less the module's base. Python: the line
};

struct ledger_thread {
    uint32_t id;
    uint32_t later_threads; // how many took this record over, one after another
    char name[16];
    uint64_t kernels;
};

struct ledger_dtype {
    uint8_t code, bits; // as in DLPack; 0 bits if unknown
    uint16_t lanes;
};

struct ledger_block {
    uint64_t bytes;
    int32_t dimensions; // -1 if unknown
    struct ledger_dtype dtype;
    int64_t shape[LEDGER_DIMENSIONS];
};

struct ledger_site_key {
    uint32_t scope; // index into ledger_header.scopes
    ledger_ref thread, op, native_stack, python_stack;
    uint32_t reserved;
};

// One thread's share of a site. Its bytes in use are live + quick_live.
struct ledger_site {
    struct ledger_site_key key;
    uint32_t inherited; // it existed when this process was forked
    uint32_t unused;

    // Small workspace. Written without the lock: by the owning thread, or atomically if none.
    uint64_t quick_allocations, quick_frees, quick_live;

    uint64_t allocations, frees, live, total_bytes;
    uint64_t charged; // what the peak counts in place of quick_live

    // The share of the device's peak is at_peak if `epoch` equals the device's. Otherwise the site
    // has not changed since that peak, and its share is live + charged.
    uint64_t at_peak, epoch;

    // A rise is a new high in the number of live blocks; a round is a rise with a kernel call
    // since the one before. `work` counts allocations and kernel calls in the whole process.
    uint64_t rises, rounds, first_rise_work, last_rise_work, last_rise_kernels;
    uint64_t blocks_freed_at_exit, bytes_freed_at_exit; // while Python was shutting down

    uint64_t failures, failed_bytes;
    struct ledger_block largest;
    struct ledger_block largest_waiting; // among storage that waits for its operator
};

struct ledger_level {
    uint64_t counted, peak; // counted: the sum of live + charged over the sites
    uint64_t held, peak_held;
};

struct ledger_device {
    int32_t type, id; // as in DLPack. Device 0 stands for every CPU id
    struct ledger_level level;
    uint64_t epoch; // advances at each new peak
    uint64_t peak_time, held_at_peak;
};

struct ledger_scope {
    int32_t device_type, device_id;
    uint32_t device, role;
    char mem_scope[LEDGER_NAME_BYTES];
    uint32_t arena;  // jemalloc's number for it; 0 if it has none
    uint32_t routed; // tvmem allocates for it
    struct ledger_level level;
    struct ledger_site overflow; // takes what a full site table cannot
};

// The CPU's figures at the end of one stretch of time.
struct ledger_sample {
    uint64_t time, work, live, held, rss, data;
    uint64_t most_live, most_held, most_rss; // within the stretch
};

struct ledger_warning {
    uint32_t ready, printed;
    char text[376];
};

struct ledger_header {
    char magic[8];
    uint32_t version;
    uint32_t used; // the end of the last whole record
    int32_t pid, parent_pid;
    uint64_t start_ticks; // with the pid, tells whether the writer still runs
    uint32_t finished, forked;
    uint32_t hooks, frames;
    char allocator[16], workspace_allocator[16];
    uint64_t limit;

    // Set while counters change, so that a kill in between can be told.
    uint32_t in_flight, in_flight_scope;
    uint64_t in_flight_bytes;

    uint64_t allocations, kernels; // their sum is the work clock
    uint64_t peak_rss;
    uint32_t device_count, scope_count, sample_count, warning_count;
    uint32_t command_size, site_count;
    char command[4096]; // arguments, each ending in NUL
    struct ledger_warning warnings[LEDGER_WARNINGS];
    struct ledger_device devices[LEDGER_DEVICES];
    struct ledger_scope scopes[LEDGER_SCOPES];
    struct ledger_sample samples[LEDGER_SAMPLES];
};

_Static_assert(sizeof(struct ledger_site) == 344, "a layout change needs a new format version");
_Static_assert(sizeof(struct ledger_header) == 90776, "a layout change needs a new format version");

static inline const struct ledger_record *ledger_record_at(const struct ledger_header *ledger,
                                                           ledger_ref ref) {
    return (const struct ledger_record *)((const char *)ledger + ref);
}

static inline void *ledger_body(const struct ledger_header *ledger, ledger_ref ref) {
    return (char *)ledger + ref + sizeof(struct ledger_record);
}

static inline uint64_t ledger_next(const struct ledger_header *ledger, ledger_ref ref) {
    return ref + sizeof(struct ledger_record) + round_up(ledger_record_at(ledger, ref)->size, 8);
}

// Runs its body with `ref` at each record of one kind.
#define LEDGER_EACH(ledger, ref, wanted)                                        \
    for (ledger_ref ref = sizeof(struct ledger_header); (ref) < (ledger)->used; \
         (ref) = (ledger_ref)ledger_next(ledger, ref))                          \
        if (ledger_record_at(ledger, ref)->kind == (wanted))
