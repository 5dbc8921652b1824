// The identity of a site. These treat the key as bytes, so a new field needs no change here.
#pragma once

#include "common/base/hash.h"
#include "ledger/format/format.h"

_Static_assert(_Alignof(struct ledger_site_key) == sizeof(uint32_t),
               "a key is made of 32-bit fields, so that it has no padding");

static inline uint64_t site_key_hash(const struct ledger_site_key *key) {
    return hash_bytes(0, key, sizeof *key);
}

// An arbitrary but stable order, for breaking ties.
static inline int site_key_compare(const struct ledger_site_key *a,
                                   const struct ledger_site_key *b) {
    return memcmp(a, b, sizeof *a);
}

static inline bool site_key_equal(const struct ledger_site_key *a,
                                  const struct ledger_site_key *b) {
    return hash_fields_equal(a, b, sizeof *a);
}

// An overflow entry stands for all of a scope's sites that had no room, on every thread.
static inline bool site_key_is_overflow(const struct ledger_site_key *key) {
    return !key->thread;
}
