// What two processes had at one moment, where the clock is too coarse to tell.
#include "tool/analysis/run/run_join.h"

#include <criterion/criterion.h>

#define TICK (4 * NS_PER_MS)

// One has a block until the tick `freed`. The other has a ledger from the tick `saved`, and a block
// from the tick `taken`. Neither ends.
static uint64_t joint_peak(uint64_t freed, uint64_t saved, uint64_t taken) {
    struct run_interval first[] = {{.start = TICK, .own = {MIB}}, {.start = freed * TICK}};
    struct run_interval second[] = {{.start = saved * TICK}, {.start = taken * TICK, .own = {MIB}}};
    struct run_history histories[] = {{.items = first, .count = 2}, {.items = second, .count = 2}};
    struct report_run_device cpu = {.name = "cpu", .peaks = {{.bytes = MIB}}};
    struct ledger_header header = {0};
    struct run_process processes[2];
    for (size_t i = 0; i < 2; i++)
        processes[i] = (struct run_process){.header = &header,
                                            .usage.devices = {.items = &cpu, .count = 1},
                                            .histories = &histories[i],
                                            .end = RUN_NO_END};
    return run_join_peak(&(struct run_processes){.items = processes, .count = 2}, "cpu",
                         GAUGE_IN_USE);
}

Test(run_join, adds_up_blocks_that_may_have_met_within_a_tick) {
    cr_assert_eq(joint_peak(11, 1, 10), 2 * MIB);
    cr_assert_eq(joint_peak(10, 1, 10), 2 * MIB);
    cr_assert_eq(joint_peak(10, 10, 10), 2 * MIB);
    cr_assert_eq(joint_peak(9, 1, 10), MIB);
    cr_assert_eq(joint_peak(9, 10, 10), MIB);
}
