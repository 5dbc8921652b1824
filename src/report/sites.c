// Entries join when their scope, operator and frames read the same, whatever their addresses.
#include "report/sites.h"

#include "ledger/peak.h"
#include "report/names.h"
#include "report/plumbing.h"
#include "report/stacks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct builder {
    const struct ledger_contents *ledger;
    struct stacks stacks;
    json_t *index; // identity to position in `sites`
    struct sites sites;
};

static json_t *describe(const struct ledger_contents *ledger, const struct ledger_site *entry,
                        json_t *frames) {
    const struct ledger_scope *scope = &ledger->scopes[entry->key.scope];
    json_t *site = json_object();
    OWNED_TEXT *scope_name = names_scope(scope);
    OWNED_TEXT *symbol =
        !entry->key.op && scope->role == ROLE_WORKSPACE ? plumbing_operator(frames) : NULL;
    const json_t *user = plumbing_user_frame(frames, false);
    const json_t *python = plumbing_user_frame(frames, true);
    OWNED_TEXT *location = user ? names_frame(user) : NULL;
    OWNED_TEXT *line =
        python ? model_format("%s:%" PRIu64, text(python, "file"), number(python, "line")) : NULL;
    set_text(site, "scope", scope_name);
    set_text(site, "operator", entry->key.op ? contents_text(ledger, entry->key.op) : symbol);
    set_text(site, "location", location);
    set_text(site, "python_line", line);
    set_flag(site, "inherited", entry->inherited);
    set_flag(site, "overflow", !entry->key.thread);
    json_object_set(site, "frames", frames);
    return site;
}

static struct site *site_for(struct builder *builder, const struct ledger_site *entry) {
    OWNED_JSON *frames = stacks_frames(&builder->stacks, &entry->key);
    uintptr_t head[] = {entry->key.scope, entry->key.op, entry->inherited != 0,
                        entry->key.thread == 0};
    size_t size = sizeof head + json_array_size(frames) * sizeof *head;
    uintptr_t *identity = memcpy(model_alloc(size, 1), head, sizeof head);
    EACH(frame, frames) {
        identity[COUNT_OF(head) + frame_index] = (uintptr_t)frame;
    }
    const json_t *known = json_object_getn(builder->index, (const char *)identity, size);
    size_t at = known ? (size_t)json_integer_value(known) : builder->sites.count++;
    if (!known) {
        json_object_setn_new_nocheck(builder->index, (const char *)identity, size,
                                     json_integer((json_int_t)at));
        builder->sites.items[at] =
            (struct site){describe(builder->ledger, entry, frames),
                          {.key = entry->key, .inherited = entry->inherited}};
    }
    free(identity);
    return &builder->sites.items[at];
}

static void keep_larger(struct ledger_block *kept, const struct ledger_block *block) {
    if (block->bytes > kept->bytes ||
        (block->bytes == kept->bytes && block->dtype.bits && !kept->dtype.bits))
        *kept = *block;
}

static void add_entry(struct ledger_site *sum, const struct ledger_site *entry) {
    if (entry->rises && (!sum->rises || entry->first_rise_work < sum->first_rise_work))
        sum->first_rise_work = entry->first_rise_work;
    sum->last_rise_work = max_u64(sum->last_rise_work, entry->last_rise_work);
    sum->last_rise_kernels = max_u64(sum->last_rise_kernels, entry->last_rise_kernels);
    sum->failed_bytes = max_u64(sum->failed_bytes, entry->failed_bytes);
    sum->allocations += entry->allocations;
    sum->frees += entry->frees;
    sum->live += entry->live;
    sum->at_peak += entry->at_peak;
    sum->total_bytes += entry->total_bytes;
    sum->rises += entry->rises;
    sum->rounds += entry->rounds;
    sum->blocks_freed_at_exit += entry->blocks_freed_at_exit;
    sum->bytes_freed_at_exit += entry->bytes_freed_at_exit;
    sum->failures += entry->failures;
    keep_larger(&sum->largest, &entry->largest);
    keep_larger(&sum->largest, &entry->largest_waiting);
}

static void set_counts(json_t *object, const struct ledger_site *counts) {
    set_number(object, "allocations", counts->allocations);
    set_number(object, "bytes_at_peak", counts->at_peak);
    set_number(object, "live_bytes", counts->live);
    set_number(object, "largest_bytes",
               max_u64(counts->largest.bytes, counts->largest_waiting.bytes));
}

static void add_thread(const struct ledger_contents *ledger, json_t *site,
                       const struct ledger_site *entry) {
    const struct ledger_thread *thread = contents_thread(ledger, entry->key.thread);
    OWNED_TEXT *name = !entry->key.thread ? NULL
                       : thread->later_threads
                           ? model_format("%s %u and %u later threads", thread->name, thread->id,
                                          thread->later_threads)
                           : model_format("%s %u", thread->name, thread->id);
    json_t *share = json_object();
    set_text(share, "name", name);
    set_counts(share, entry);
    json_array_append_new(child_array(site, "threads"), share);
}

static void join_entry(struct builder *builder, const struct ledger_site *stored) {
    struct ledger_site entry = *stored;
    entry.at_peak = peak_share(builder->ledger, stored);
    entry.allocations += entry.quick_allocations;
    entry.frees += entry.quick_frees;
    entry.live += entry.quick_live;
    if (!(entry.allocations | entry.frees | entry.live | entry.at_peak | entry.failures))
        return;
    struct site *site = site_for(builder, &entry);
    add_entry(&site->sum, &entry);
    add_thread(builder->ledger, site->json, &entry);
}

static void finish(const struct site *site) {
    const struct ledger_block *largest = &site->sum.largest;
    OWNED_TEXT *dtype = names_dtype(largest->dtype);
    json_t *shape = dtype && largest->dimensions >= 0 ? json_array() : json_null();
    for (int i = 0; dtype && i < largest->dimensions; i++)
        json_array_append_new(shape, json_integer(largest->shape[i]));
    set_counts(site->json, &site->sum);
    set_number(site->json, "frees", site->sum.frees);
    set_number(site->json, "failures", site->sum.failures);
    set_text(site->json, "dtype", dtype);
    json_object_set_new(site->json, "shape", shape);
}

static int compare_sites(const void *left, const void *right) {
    const struct ledger_site *a = &((const struct site *)left)->sum;
    const struct ledger_site *b = &((const struct site *)right)->sum;
    const uint64_t pairs[][2] = {
        {a->at_peak, b->at_peak}, {a->live, b->live}, {a->largest.bytes, b->largest.bytes}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] > pairs[i][1] ? -1 : 1;
    return memcmp(&a->key, &b->key, sizeof a->key);
}

struct sites sites_build(const struct ledger_contents *ledger, struct symbols *symbols,
                         json_t *report) {
    struct builder builder = {ledger,
                              stacks_open(ledger, symbols, child_array(report, "warnings")),
                              json_object(),
                              {model_alloc(ledger->site_count + 1, sizeof(struct site)), 0}};
    for (size_t i = 0; i < ledger->site_count; i++)
        join_entry(&builder, &ledger->sites[i]);
    qsort(builder.sites.items, builder.sites.count, sizeof(struct site), compare_sites);
    json_t *list = child_array(report, "sites");
    for (size_t i = 0; i < builder.sites.count; i++) {
        finish(&builder.sites.items[i]);
        json_array_append_new(list, builder.sites.items[i].json);
    }
    stacks_close(&builder.stacks);
    json_decref(builder.index);
    return builder.sites;
}
