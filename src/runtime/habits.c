// They are few, so a search runs through all their digests.
#include "runtime/habits.h"

#include "runtime/scopes.h"
#include "stats/site_key.h"

struct backing habits_backing(const struct habit *habit) {
    return (struct backing){.size = habit->block.bytes,
                            .scope = habit->scope->index,
                            .alignment_log = (uint8_t)__builtin_ctzl(habit->alignment),
                            .present = true,
                            .routed = true};
}

uint32_t habits_digest(const struct tensor_ask *ask) {
    uint64_t sum = ask->dtype.bits;
    for (int i = 0; i < ask->dimensions; i++)
        sum = sum * 1031 + (uint64_t)ask->shape[i];
    return (uint32_t)sum | 1U << 31;
}

bool habits_may_have(const struct habits *habits, uint32_t digest) {
    for (size_t i = 0; i < HABITS; i++)
        if (habits->digests[i] == digest)
            return true;
    return false;
}

static bool serves(const struct habit *habit, const struct tensor_ask *ask) {
    const struct ledger_block *block = &habit->block;
    if (habit->api != ask->api || !device_equal(habit->scope->device, ask->device) ||
        block->dimensions != ask->dimensions || block->dtype.code != ask->dtype.code ||
        block->dtype.bits != ask->dtype.bits || block->dtype.lanes != ask->dtype.lanes)
        return false;
    for (int i = 0; i < ask->dimensions; i++)
        if (block->shape[i] != ask->shape[i])
            return false;
    return true;
}

struct habit *habits_find(struct habits *habits, uint32_t digest, const struct tensor_ask *ask,
                          const struct ledger_site_key *key) {
    for (size_t i = 0; i < HABITS; i++) {
        struct habit *habit = &habits->items[i];
        if (habits->digests[i] == digest && site_key_equal(&habit->site->key, key) &&
            serves(habit, ask))
            return habit;
    }
    return NULL;
}

void habits_learn(struct habits *habits, const struct habit *habit) {
    struct tensor_ask ask = {.api = habit->api,
                             .device = habit->scope->device,
                             .dtype = habit->block.dtype,
                             .dimensions = habit->block.dimensions,
                             .shape = habit->block.shape};
    uint32_t digest = habits_digest(&ask);
    if (habits_find(habits, digest, &ask, &habit->site->key))
        return;
    habits->digests[habits->next] = digest;
    habits->items[habits->next] = *habit;
    habits->next = (habits->next + 1) % HABITS;
}

void habits_forget(struct habits *habits) {
    memset(habits->digests, 0, sizeof habits->digests);
}
