// The cohorts against a plain list of the blocks' stamps.
#include "ledger/format/cohorts.h"

#include "common/base/hash.h"

#include <criterion/criterion.h>

enum { BLOCKS = 200, TURNS = 20000 };

static const struct ledger_amount block = {.blocks = 1, .bytes = 10};

Test(cohorts, keeps_each_block_where_its_stamp_leads) {
    struct ledger_cohorts cohorts = {0};
    uint64_t stamps[BLOCKS] = {0}; // 0 where there is no block
    uint64_t now = 1;
    for (uint64_t turn = 0; turn < TURNS; turn++) {
        uint64_t random = hash_word(turn, 1);
        now += random % 1000 ? random >> 20 & 3 : random >> 20 & 0xffff;
        uint64_t *stamp = &stamps[(random >> 40) % BLOCKS];
        if (*stamp)
            cohorts_subtract(&cohorts.live[cohorts_index(&cohorts, *stamp)], block);
        *stamp = now;
        cohorts_reach(&cohorts, now);
        cohorts_add(&cohorts.live[cohorts_index(&cohorts, now)], block);

        uint64_t counts[LEDGER_COHORTS] = {0};
        for (size_t i = 0; i < BLOCKS; i++) {
            uint64_t index = (stamps[i] >> cohorts.shift) - cohorts.first;
            if (stamps[i] && index < LEDGER_COHORTS)
                counts[index]++;
        }
        for (size_t i = 0; i < LEDGER_COHORTS; i++)
            if (cohorts.live[i].blocks != counts[i] || cohorts.live[i].bytes != 10 * counts[i])
                cr_assert_fail("cohort %zu is wrong at turn %lu", i, turn);
    }
}

Test(cohorts, stays_narrow_while_no_block_grows_old) {
    struct ledger_cohorts cohorts = {0};
    for (uint64_t now = 0; now < TURNS; now++) {
        cohorts_reach(&cohorts, now);
        cohorts_add(&cohorts.live[cohorts_index(&cohorts, now)], block);
        if (now >= 20)
            cohorts_subtract(&cohorts.live[cohorts_index(&cohorts, now - 20)], block);
    }
    cr_assert_eq(cohorts.shift, 0);
    cr_assert_gt(cohorts.first, TURNS - LEDGER_COHORTS - 1);
}
