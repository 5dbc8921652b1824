// The idle and huge-page policies, driven with made-up sizes and times.
#include "alloc/huge.h"
#include "alloc/idle.h"

#include <criterion/criterion.h>

static struct idle_policy policy = IDLE_POLICY_INIT;

static bool purges_after(int64_t mib_used, uint64_t mib_held, uint64_t now) {
    return idle_exceeded(
        &policy,
        (struct idle_change){.used = mib_used * (int64_t)MIB, .held = mib_held * MIB, .now = now});
}

Test(idle_policy, allows_an_eighth_above_the_peak) {
    cr_assert_not(purges_after(80, 90, 0));
    cr_assert_not(purges_after(-10, 91, 0), "a free never purges for the slack");
    cr_assert(purges_after(10, 91, 0));
}

Test(idle_policy, widens_the_slack_when_it_purges_again_and_again) {
    purges_after(80, 80, 0);
    for (int i = 0; i < 4; i++)
        cr_assert(purges_after(0, 100, 0));
    cr_assert_not(purges_after(0, 100, 0));
    cr_assert(purges_after(0, 101, 0));
}

static bool purges_a_second_time_after(uint64_t pause) {
    purges_after(200, 200, 0);
    cr_assert(purges_after(-200, 200, 0));
    idle_note_growth(&policy, 200 * MIB, pause);
    purges_after(200, 200, pause);
    return purges_after(-200, 200, pause);
}

Test(idle_policy, raises_the_cap_by_what_comes_back_soon) {
    cr_assert_not(purges_a_second_time_after(9 * NS_PER_SECOND));
}

Test(idle_policy, keeps_the_cap_when_it_comes_back_late) {
    cr_assert(purges_a_second_time_after(11 * NS_PER_SECOND));
}

Test(idle_policy, does_not_purge_twice_for_pinned_bytes) {
    purges_after(300, 300, 0);
    cr_assert(purges_after(-200, 300, 0));
    idle_end_purge(&policy, 300 * MIB);
    cr_assert_not(purges_after(-1, 300, 0));
}

Test(huge_policy, allows_twice_what_was_held_for_a_second) {
    struct huge_policy huge = {.page_bytes = 2 * MIB};
    cr_assert_not(huge_take(&huge, 4 * MIB, 0));
    huge_note_purge(&huge, 4 * MIB, 0);
    cr_assert_not(huge_take(&huge, MIB, 0));
    cr_assert(huge_take(&huge, 4 * MIB, 0));
    cr_assert_not(huge_take(&huge, 4 * MIB, NS_PER_SECOND + 1));
    cr_assert(huge_take(&huge, 4 * MIB, NS_PER_SECOND));
    cr_assert_not(huge_take(&huge, 2 * MIB, 0));
}
