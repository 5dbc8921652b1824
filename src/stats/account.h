// Counters of sites, scopes and devices, with exact attribution of each device's peak.
// The caller holds the lock.
//
// A new peak only advances the device's epoch. A site saves its share of that peak the next time
// it changes, and the reader does it for the rest, so the cost does not depend on their number.
#pragma once

#include "ledger/format.h"

// Sets the size of the site table and starts the clock.
void account_start(unsigned most_sites);

// For one more scope on this device.
bool account_has_room(int32_t type, int32_t id);

// Index of a new scope in the ledger, or -1 if there is no room.
int account_add_scope(int32_t type, int32_t id, enum ledger_role role, const char *mem_scope);

// Never NULL: without room or a thread, the scope's overflow entry stands in.
struct ledger_site *account_site(const struct ledger_site_key *key);

// Brackets a change, so that the reader can tell if the process died within it.
void account_open(uint32_t scope, uint64_t bytes);
void account_close(void);

// Returns a token for account_move. A block that is `waiting` expects to be moved or kept.
uint64_t account_alloc(struct ledger_site *site, const struct ledger_block *block, bool waiting);
void account_free(struct ledger_site *site, uint64_t bytes, bool at_exit);
void account_fail(struct ledger_site *site, uint64_t bytes);

// Recounts a live block as if it had been allocated at `to`, which is in the same scope.
void account_move(struct ledger_site *from, struct ledger_site *to,
                  const struct ledger_block *block, uint64_t token);

// Keeps `block` as `largest` if it is larger, or as large and better described. Needs no lock.
void account_keep_largest(struct ledger_block *largest, const struct ledger_block *block);

// Changes what the peak counts for the site's small workspace. Follow with account_check_peak.
void account_charge(struct ledger_site *site, int64_t change);
void account_check_peak(const struct ledger_site *site);

void account_hold(uint32_t scope, int64_t change);
bool account_holds_twice_its_peak(uint32_t scope);

// In a forked child: what is live becomes inherited, and all history is dropped.
void account_inherit(void);
