// A peak is at least that of the devices known to be on the card, and at most that of all that may
// be. So two processes with 6 GiB each on opencl:0 have between 6 and 12.
#include "tool/analysis/run/run_cards.h"

#include "common/base/device.h"
#include "tool/analysis/run/run_lists.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>
#include <strings.h>

enum relation { SAME, DIFFERENT, UNKNOWN };

static const struct run_process_device *stored_of(struct run_device device) {
    return &device.process->devices[device.index];
}

static const struct report_run_device *usage_of(struct run_device device) {
    return &device.process->usage.devices.items[device.index];
}

static bool is_named(const struct run_process_device *device) {
    return device->card.naming != CARD_UNNAMED && device->card.naming < CARD_NAMING_END;
}

// OpenCL and Vulkan run on any maker's card.
static bool may_share_a_card(int32_t a, int32_t b) {
    bool either_is_open =
        a == DEVICE_OPENCL || a == DEVICE_VULKAN || b == DEVICE_OPENCL || b == DEVICE_VULKAN;
    return a == b || (device_is_gpu(a) && device_is_gpu(b) && either_is_open);
}

static enum relation relation_of(struct run_device first, struct run_device second) {
    const struct run_process_device *a = stored_of(first);
    const struct run_process_device *b = stored_of(second);
    if (a == b)
        return SAME;
    if (!may_share_a_card(a->type, b->type) ||
        (first.process == second.process && a->type == b->type))
        return DIFFERENT;
    if (!is_named(a) || a->card.naming != b->card.naming)
        return UNKNOWN;
    size_t length = sizeof a->card.id;
    if (a->card.naming == CARD_BY_UUID)
        length = min_u64(strlen(a->card.id), strlen(b->card.id));
    if (strncasecmp(a->card.id, b->card.id, length) == 0)
        return SAME;
    return a->card.naming == CARD_BY_INSTANCE ? UNKNOWN : DIFFERENT;
}

static bool belongs_to(const struct run_card *card, struct run_device device) {
    struct run_device first = card->own.items[0];
    if (card->is_named)
        return relation_of(first, device) == SAME;
    return !is_named(stored_of(device)) &&
           strcmp(usage_of(first)->name, usage_of(device)->name) == 0;
}

static bool may_be_on(const struct run_card *card, struct run_device device) {
    size_t different = 0;
    for (size_t i = 0; i < card->own.count; i++) {
        enum relation relation = relation_of(card->own.items[i], device);
        if (relation == SAME)
            return true;
        different += relation == DIFFERENT;
    }
    return card->is_named ? !different : different < card->own.count;
}

static struct run_devices devices_in_use(struct region *region,
                                         const struct run_processes *processes) {
    struct run_devices devices = {0};
    for (size_t i = 0; i < processes->count; i++) {
        struct run_device device = {.process = &processes->items[i], .index = LEDGER_CPU + 1};
        for (; device.index < device.process->usage.devices.count; device.index++)
            if (usage_of(device)->peaks[GAUGE_HELD].bytes)
                *LIST_ADD(region, &devices) = device;
    }
    return devices;
}

static uint64_t min_peak(const struct run_processes *processes, const struct run_card *card,
                         enum gauge gauge) {
    bool joins = card->is_named && card->own.count > 1;
    uint64_t peak = joins ? run_join_devices(processes, card->own, gauge, NULL) : 0;
    for (size_t i = 0; i < card->own.count; i++)
        peak = max_u64(peak, usage_of(card->own.items[i])->peaks[gauge].bytes);
    return peak;
}

static bool is_taken(const struct run_cards *cards, const char *name) {
    for (size_t i = 0; i < cards->count; i++)
        if (cards->items[i].name && strcmp(cards->items[i].name, name) == 0)
            return true;
    return false;
}

static struct list_rank rank_by_id(const void *item, const void *context) {
    return (struct list_rank){.first = ~(uint32_t)stored_of(*(const struct run_device *)item)->id};
}

static const char *choose_name(struct region *region, const struct run_cards *cards,
                               struct run_card *card) {
    LIST_SORT(&card->own, rank_by_id, NULL);
    for (size_t i = 0; i < card->own.count; i++)
        if (!is_taken(cards, usage_of(card->own.items[i])->name))
            return usage_of(card->own.items[i])->name;
    for (unsigned number = 2;; number++) {
        OWNED_TEXT *name = str_format("%s #%u", usage_of(card->own.items[0])->name, number);
        if (!is_taken(cards, name))
            return region_text(region, name);
    }
}

static struct list_rank rank_by_peak(const void *item, const void *context) {
    return (struct list_rank){.first = (*(struct run_card *const *)item)->peak};
}

static void choose_names(struct region *region, const struct run_cards *cards) {
    struct {
        LIST_OF(struct run_card *);
    } fullest = {0};
    for (size_t i = 0; i < cards->count; i++)
        *LIST_ADD(region, &fullest) = &cards->items[i];
    LIST_SORT(&fullest, rank_by_peak, NULL);
    for (size_t i = 0; i < fullest.count; i++)
        fullest.items[i]->name = choose_name(region, cards, fullest.items[i]);
}

struct run_cards run_cards_find(struct region *region, const struct run_processes *processes) {
    struct run_devices devices = devices_in_use(region, processes);
    struct run_cards cards = {0};
    for (size_t i = 0; i < devices.count; i++) {
        size_t at = 0;
        while (at < cards.count && !belongs_to(&cards.items[at], devices.items[i]))
            at++;
        if (at == cards.count)
            LIST_ADD(region, &cards)->is_named = is_named(stored_of(devices.items[i]));
        *LIST_ADD(region, &cards.items[at].own) = devices.items[i];
    }
    for (size_t at = 0; at < cards.count; at++) {
        struct run_card *card = &cards.items[at];
        for (size_t i = 0; i < devices.count; i++)
            if (may_be_on(card, devices.items[i]))
                *LIST_ADD(region, &card->possible) = devices.items[i];
        card->peak = min_peak(processes, card, GAUGE_IN_USE);
    }
    choose_names(region, &cards);
    return cards;
}

uint64_t run_cards_rounding(struct run_device device) {
    return stored_of(device)->card.max_rounding;
}

// The figure is exact for a single process. With several, each counts with its largest rounding for
// its whole life.
static void add_steps(struct report_run_device *sum, const struct run_processes *processes,
                      const struct run_card *card) {
    bool is_rounded = false;
    uint64_t peaks = 0;
    for (size_t i = 0; i < card->possible.count; i++) {
        struct run_device device = card->possible.items[i];
        const struct run_process_device *stored = stored_of(device);
        is_rounded |= run_cards_rounding(device) != 0;
        sum->step_bytes = max_u64(sum->step_bytes, stored->card.step);
        peaks = report_capped_sum(
            peaks, max_u64(stored->card.peak_in_steps, usage_of(device)->peaks[GAUGE_HELD].bytes));
    }
    if (is_rounded)
        sum->held_in_steps_bytes =
            card->possible.count == 1
                ? peaks
                : min_u64(peaks, run_join_devices(processes, card->possible, GAUGE_HELD,
                                                  run_cards_rounding));
}

void run_cards_add(struct report *report, const struct run_processes *processes) {
    OWNED_REGION region = {0};
    struct run_cards cards = run_cards_find(&region, processes);
    for (size_t i = 0; i < cards.count; i++) {
        const struct run_card *card = &cards.items[i];
        for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
            struct report_run_peak *peak = run_lists_raise_peak(
                report, &report->run, card->name, gauge, min_peak(processes, card, gauge));
            if (card->possible.count > (card->is_named ? card->own.count : 1))
                run_lists_set_bound(peak, run_join_devices(processes, card->possible, gauge, NULL));
        }
        struct report_run_device *sum = run_lists_find_device(&report->run, card->name);
        sum->by_card = true;
        add_steps(sum, processes, card);
    }
}

static bool is_card(const struct report_run_device *device) {
    return strcmp(device->name, tvm_names_cpu) != 0;
}

static bool are_of_one_kind(const char *a, const char *b) {
    return strncmp(a, b, strcspn(a, ":") + 1) == 0;
}

static bool has_one_user_of_cards(const struct report_run *run) {
    size_t users = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        users += run->processes.items[i].device_held_bytes != 0;
    return run->ledger_count < 2 || (users == 1 && run->processes.count >= run->process_count);
}

// An older tvmem added up the devices of each index. They may have been different cards, or all one
// card.
static void widen_sums_by_index(struct report *report, enum gauge gauge) {
    OWNED_REGION region = {0};
    struct report_run *run = &report->run;
    struct report_run before = {0};
    LIST_APPEND(&region, &before.devices, run->devices.items, run->devices.count);
    for (size_t i = 0; i < run->devices.count; i++) {
        struct report_run_device *device = &run->devices.items[i];
        if (!is_card(device) || device->by_card)
            continue;
        uint64_t max = 0;
        for (size_t k = 0; k < before.devices.count; k++)
            if (are_of_one_kind(device->name, before.devices.items[k].name))
                max = report_capped_sum(max, run_lists_max(before.devices.items[k].peaks[gauge]));
        device->peaks[gauge].bytes = report_device_peak(report, device->name, gauge);
        run_lists_set_bound(&device->peaks[gauge], max);
    }
}

// A run of several processes does not store which card was this process's, so accept any card that
// is at least as full.
static bool has_room_for(const struct report_run *run, const char *name, enum gauge gauge,
                         uint64_t bytes) {
    for (size_t i = 0; run->ledger_count > 1 && i < run->devices.count; i++) {
        const struct report_run_device *device = &run->devices.items[i];
        if (are_of_one_kind(name, device->name) && device->peaks[gauge].bytes >= bytes)
            return true;
    }
    return false;
}

void run_cards_include_own(struct report *report) {
    struct report_run *run = &report->run;
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        if (!has_one_user_of_cards(run))
            widen_sums_by_index(report, gauge);
        for (size_t i = 0; i < report->devices.count; i++) {
            const struct report_device *own = &report->devices.items[i];
            uint64_t bytes = report_peak_of(&own->figures, gauge);
            if (!has_room_for(run, own->name, gauge, bytes))
                run_lists_raise_peak(report, run, own->name, gauge, bytes);
        }
    }
    for (size_t i = 0; i < run->devices.count; i++) {
        struct report_run_device *device = &run->devices.items[i];
        struct report_run_peak *held = &device->peaks[GAUGE_HELD];
        if (device->step_bytes)
            run_lists_set_bound(held, max_u64(held->bound_bytes, device->held_in_steps_bytes));
    }
}

// Of the run's devices of this kind that `other` lacks, the one at index `skipped`. NULL if there
// are too few.
static const char *unmatched(const struct report_run *run, const struct report_run *other,
                             const char *kind, size_t skipped) {
    for (size_t i = 0; i < run->devices.count; i++) {
        const char *name = run->devices.items[i].name;
        if (are_of_one_kind(kind, name) && !run_lists_find_device(other, name) && !skipped--)
            return name;
    }
    return NULL;
}

// The work may have moved to another index, or have been spread over more cards.
const char *run_cards_counterpart(const struct report_run *baseline, const struct report_run *run,
                                  const char *name) {
    const char *ours;
    for (size_t i = 0; (ours = unmatched(run, baseline, name, i)); i++) {
        if (strcmp(ours, name) != 0)
            continue;
        const char *theirs = unmatched(baseline, run, name, i);
        OWNED_TEXT *own_name = run_cards_own_name(name);
        const struct report_run_device *namesake = run_lists_find_device(baseline, own_name);
        return theirs ? theirs : namesake ? namesake->name : name;
    }
    return name;
}

char *run_cards_own_name(const char *name) {
    return str_format("%.*s", (int)strcspn(name, " "), name);
}
