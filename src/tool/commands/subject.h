// What `tvmem top` watches: a ledger, and the process that writes it.
#pragma once

#include "common/base/error.h"
#include "tool/model/report.h"
#include "tool/symbols/symbols.h"

#include <linux/limits.h>
#include <sys/types.h>

struct subject {
    char name[PATH_MAX]; // for messages
    char path[PATH_MAX];
    pid_t pid; // as this namespace numbers it, which the ledger may not; 0 if unknown
    uint64_t start_ticks;
};

struct subject subject_of_file(const char *path);

// If the process has no ledger, it takes the largest descendant that has, and says so. Fails if
// there is none.
struct subject subject_of_process(pid_t pid);

// The report as of now, or NULL.
struct report *subject_load(const struct subject *subject, struct symbols *symbols,
                            struct error *error);
