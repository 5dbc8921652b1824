// The age buckets against a plain list of the blocks' last uses.
#include "ledger/format/age_buckets.h"

#include "common/base/hash.h"

#include <criterion/criterion.h>

enum { BLOCKS = 200, TURNS = 20000 };

static const struct ledger_amount block = {.blocks = 1, .bytes = 10};

Test(age_buckets, keeps_each_block_where_its_last_use_leads) {
    struct ledger_age_buckets age_buckets = {0};
    uint64_t last_uses[BLOCKS] = {0}; // 0 where there is no block
    uint64_t now = 1;
    for (uint64_t turn = 0; turn < TURNS; turn++) {
        uint64_t random = hash_word(turn, 1);
        now += random % 1000 ? random >> 20 & 3 : random >> 20 & 0xffff;
        uint64_t *last_use = &last_uses[(random >> 40) % BLOCKS];
        if (*last_use)
            age_buckets_subtract(&age_buckets.live[age_buckets_index(&age_buckets, *last_use)],
                                 block);
        *last_use = now;
        age_buckets_reach(&age_buckets, now);
        age_buckets_add(&age_buckets.live[age_buckets_index(&age_buckets, now)], block);

        uint64_t counts[LEDGER_AGE_BUCKETS] = {0};
        for (size_t i = 0; i < BLOCKS; i++) {
            uint64_t index = (last_uses[i] >> age_buckets.shift) - age_buckets.first;
            if (last_uses[i] && index < LEDGER_AGE_BUCKETS)
                counts[index]++;
        }
        for (size_t i = 0; i < LEDGER_AGE_BUCKETS; i++)
            if (age_buckets.live[i].blocks != counts[i] ||
                age_buckets.live[i].bytes != 10 * counts[i])
                cr_assert_fail("bucket %zu is wrong at turn %lu", i, turn);
    }
}

Test(age_buckets, stays_narrow_while_no_block_grows_old) {
    struct ledger_age_buckets age_buckets = {0};
    for (uint64_t now = 0; now < TURNS; now++) {
        age_buckets_reach(&age_buckets, now);
        age_buckets_add(&age_buckets.live[age_buckets_index(&age_buckets, now)], block);
        if (now >= 20)
            age_buckets_subtract(&age_buckets.live[age_buckets_index(&age_buckets, now - 20)],
                                 block);
    }
    cr_assert_eq(age_buckets.shift, 0);
    cr_assert_gt(age_buckets.first, TURNS - LEDGER_AGE_BUCKETS - 1);
}
