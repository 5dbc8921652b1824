// The driver allocates in steps. A block of over half a step is rounded up to whole steps. Smaller
// blocks share a step, which stays allocated until the last of them is freed. Their addresses tell
// which blocks share one.
#include "preload/stats/internal/card_table.h"

#include "common/os/ranges.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"

#define USUAL_STEP (2 * MIB)

static struct steps {
    ledger_ref record;
    uint64_t step;
    int64_t rounding;
    struct ranges shared; // the number of blocks in each step
} devices[LEDGER_DEVICES];

void card_table_add(const struct ledger_card *card) {
    struct steps *steps = &devices[card->device];
    if (steps->record)
        return;
    steps->record = ledger_append(RECORD_CARD, card, sizeof *card, 1);
    steps->step = card->step ? card->step : USUAL_STEP;
}

// Returns the change in the number of allocated steps: 1, 0 or -1.
static int count_in_shared(struct steps *steps, uintptr_t start, int blocks) {
    const struct range *found = ranges_find(&steps->shared, start);
    uint64_t before = found ? found->value : 0;
    uint64_t after = blocks > 0 ? before + 1 : excess(before, 1);
    ranges_remove(&steps->shared, start, start + steps->step, NULL);
    if (after)
        ranges_add(&steps->shared, (struct range){start, start + steps->step, after});
    return (after != 0) - (before != 0);
}

static int64_t change_of_taken(struct steps *steps, uintptr_t address, uint64_t size, int blocks) {
    if (size > steps->step / 2)
        return blocks * (int64_t)round_up(size, steps->step);
    int64_t taken = 0;
    for (uintptr_t at = address - address % steps->step; at < address + size; at += steps->step)
        taken += count_in_shared(steps, at, blocks) * (int64_t)steps->step;
    return taken;
}

void card_table_count(uint32_t device, uintptr_t address, int64_t change) {
    struct steps *steps = &devices[device];
    if (!steps->record || !change)
        return;
    int blocks = change > 0 ? 1 : -1;
    steps->rounding +=
        change_of_taken(steps, address, (uint64_t)(blocks * change), blocks) - change;
    struct ledger_card *stored = ledger_items(steps->record);
    uint64_t rounding = card_table_rounding(device);
    stored->max_rounding = max_u64(stored->max_rounding, rounding);
    stored->peak_in_steps =
        max_u64(stored->peak_in_steps, levels_device(device)->level.held + rounding);
}

uint64_t card_table_rounding(uint32_t device) {
    return devices[device].rounding > 0 ? (uint64_t)devices[device].rounding : 0;
}
