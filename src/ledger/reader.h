// Reads a ledger into private memory and checks it. After that every reference in it is of the
// right kind, every count is within its array, and every text ends in NUL.
#pragma once

#include "base/error.h"
#include "ledger/format.h"

#include <stdio.h>

// Reads from the start of `stream`. The caller frees the result; NULL on failure.
// `writer_alive`, unless NULL, gets whether the process that wrote it lived when the reading began.
struct ledger_header *ledger_read(FILE *stream, bool *writer_alive, struct error *error);
struct ledger_header *ledger_read_path(const char *path, bool *writer_alive, struct error *error);

// Do the sites add up to their devices' counters? They may not if read in the middle of a change.
bool ledger_adds_up(const struct ledger_header *ledger);

// The site's share of its device's peak.
uint64_t ledger_bytes_at_peak(const struct ledger_header *ledger, const struct ledger_site *site);

// Visits every site, the scopes' overflow entries included.
void ledger_each_site(const struct ledger_header *ledger,
                      void (*visit)(const struct ledger_site *, void *), void *context);
