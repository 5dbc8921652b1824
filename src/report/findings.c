// Growth is judged against work done (allocations and kernel calls), not against time: start-up,
// compilation and idling then count for nothing.
#include "report/findings.h"

#include "base/size.h"
#include "report/names.h"

#include <inttypes.h>

#define LEAK_LEAST_BYTES (64 * KIB)
#define POOL_LEAST_WASTE (16 * MIB)
#define OUTSIDE_LEAST_BYTES (16 * MIB)

enum { LEAK_LEAST_BLOCKS = 10, POOL_LEAST_RATIO = 3, OUTSIDE_LEAST_WORK = 30, OUTSIDE_PARTS = 4 };

struct judge {
    const struct ledger_contents *ledger;
    const struct sites *sites;
    json_t *findings;
    uint64_t kernels;
};

uint64_t findings_kernel_calls(const struct ledger_contents *ledger) {
    uint64_t calls = 0;
    for (size_t i = 0; i < ledger->thread_count; i++)
        calls += ledger->threads[i].kernels;
    return calls;
}

static void add(const struct judge *judge, const char *kind, uint64_t bytes,
                const struct site *site, const char *message) {
    json_t *finding = json_object();
    set_text(finding, "kind", kind);
    set_number(finding, "bytes", bytes);
    set_text(finding, "message", message);
    json_object_set_new(finding, "site",
                        site ? json_integer(site - judge->sites->items) : json_null());
    json_array_append_new(judge->findings, finding);
}

static void find_failures(const struct judge *judge) {
    const struct ledger_contents *ledger = judge->ledger;
    for (const struct site *site = judge->sites->items;
         site < judge->sites->items + judge->sites->count; site++) {
        if (!site->sum.failures)
            continue;
        const struct ledger_scope *scope = &ledger->scopes[site->sum.key.scope];
        bool limited = ledger->header.limit && scope->device == 0 && scope->role != ROLE_WORKSPACE;
        OWNED_TEXT *name = names_site(site->json);
        OWNED_TEXT *limit = model_format(" under the limit of %s", SIZE(ledger->header.limit));
        OWNED_TEXT *message = model_format(
            "A request for %s of %s at %s failed%s; shrink it or the largest sites at the peak%s.",
            SIZE(site->sum.failed_bytes), text(site->json, "scope"), name, limited ? limit : "",
            limited ? ", or raise the limit" : "");
        add(judge, "allocation-failed", site->sum.failed_bytes, site, message);
    }
}

// Returns the leaked bytes, or 0. Python's shutdown frees everything, so what it freed still
// counts.
static uint64_t leaked_bytes(const struct judge *judge, const struct ledger_site *sum) {
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (!sum->key.thread || sum->rises < LEAK_LEAST_BLOCKS || blocks < LEAK_LEAST_BLOCKS ||
        blocks < sum->rises / 2 || bytes < LEAK_LEAST_BYTES)
        return 0;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since =
        excess(judge->ledger->totals.allocations + judge->kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= LEAK_LEAST_BLOCKS)
        return bytes;
    // With no kernels between the rises, this is also how loading weights looks. But weights differ
    // in size, get used afterwards, and are released at shutdown.
    bool uniform = sum->total_bytes == sum->largest.bytes * sum->allocations;
    bool used_afterwards = judge->kernels > sum->last_rise_kernels;
    bool released = sum->bytes_freed_at_exit > sum->live;
    return !used_afterwards && !released && (uniform || sum->frees > sum->blocks_freed_at_exit)
               ? bytes
               : 0;
}

static void find_leaks(const struct judge *judge) {
    for (const struct site *site = judge->sites->items;
         site < judge->sites->items + judge->sites->count; site++) {
        uint64_t bytes = leaked_bytes(judge, &site->sum);
        if (!bytes)
            continue;
        OWNED_TEXT *name = names_site(site->json);
        OWNED_TEXT *message = model_format(
            "%s of %s from %s was still in use and rising at the end; look for what keeps those "
            "blocks, such as a list, a cache or a DLPack export that is never released.",
            SIZE(bytes), text(site->json, "scope"), name);
        add(judge, "leak", bytes, site, message);
    }
}

// The site that asked for the most among those whose sizes vary, since only new sizes grow a pool.
static const struct site *pool_filler(const struct sites *sites, uint32_t scope) {
    const struct site *best = NULL;
    uint64_t best_score = 0;
    for (const struct site *site = sites->items; site < sites->items + sites->count; site++) {
        const struct ledger_site *sum = &site->sum;
        bool varies = sum->total_bytes != sum->largest.bytes * sum->allocations;
        uint64_t score = varies ? sum->total_bytes : sum->largest.bytes;
        if (sum->key.scope == scope && score > best_score) {
            best = site;
            best_score = score;
        }
    }
    return best;
}

static void find_pool_growth(const struct judge *judge) {
    for (uint32_t i = 0; i < judge->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &judge->ledger->scopes[i];
        uint64_t waste = excess(scope->level.peak_held, scope->level.peak);
        const struct site *site = pool_filler(judge->sites, i);
        if (scope->role != ROLE_STORAGE || scope->routed || !site || waste < POOL_LEAST_WASTE ||
            scope->level.peak_held / POOL_LEAST_RATIO < scope->level.peak)
            continue;
        OWNED_TEXT *name = names_site(site->json);
        OWNED_TEXT *message = model_format(
            "TVM's pool grew to %s in %s with at most %s in use, mostly through %s, because it "
            "reuses a "
            "block only at the same size; %s, or pad inputs to a few shapes.",
            SIZE(scope->level.peak_held), text(site->json, "scope"), SIZE(scope->level.peak), name,
            scope->device == 0 ? "run with tvmem's default allocator"
                               : "give the VM memory_cfg=\"naive\"");
        add(judge, "pool-growth", waste, site, message);
    }
}

// Growth from `a` to `b` beyond what TVM explains. Address space must grow with RSS: first touching
// pages that TVM already holds raises RSS alone.
static uint64_t outside_growth(const struct ledger_sample *a, const struct ledger_sample *b) {
    return excess(min_u64(excess(b->rss, a->rss), excess(b->data, a->data)),
                  excess(b->held, a->held));
}

static void find_outside_growth(const struct judge *judge) {
    const struct ledger_contents *ledger = judge->ledger;
    uint64_t work = ledger->sample_count ? ledger->samples[ledger->sample_count - 1].work : 0;
    if (work < OUTSIDE_LEAST_WORK)
        return;
    // The marks divide the work into parts. The last comes before the end, where all is torn down.
    const struct ledger_sample *marks[OUTSIDE_PARTS + 1] = {0};
    const struct ledger_sample *last = ledger->samples + ledger->sample_count - 1;
    while (last > ledger->samples && last->work >= work)
        last--;
    const struct ledger_sample *first = ledger->samples;
    while (first < last && first->work < work / 16 + 1) // and the first after a warm-up
        first++;
    for (size_t part = 0; part <= OUTSIDE_PARTS; part++) {
        uint64_t wanted = first->work + excess(last->work, first->work) * part / OUTSIDE_PARTS;
        for (marks[part] = first; marks[part] < last && marks[part]->work < wanted;)
            marks[part]++;
    }
    uint64_t growth = outside_growth(first, last);
    if (growth < OUTSIDE_LEAST_BYTES || growth < excess(last->held, first->held))
        return;
    for (size_t part = 0; part < OUTSIDE_PARTS; part++)
        if (outside_growth(marks[part], marks[part + 1]) < growth / OUTSIDE_PARTS / 4)
            return;
    OWNED_TEXT *message =
        model_format("RSS rose steadily by %s outside TVM while TVM's bytes in use went from %s to "
                     "%s; the cause "
                     "is in the host program or another library, so try heaptrack or memray.",
                     SIZE(growth), SIZE(first->live), SIZE(last->live));
    add(judge, "outside-tvm", growth, NULL, message);
}

void findings_add(const struct ledger_contents *ledger, const struct sites *sites, json_t *report) {
    static void (*const finders[])(const struct judge *) = {find_failures, find_leaks,
                                                            find_pool_growth, find_outside_growth};
    json_t *findings = child_array(report, "findings");
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        OWNED_JSON *found = json_array();
        finders[i](&(struct judge){ledger, sites, found, findings_kernel_calls(ledger)});
        OWNED_JSON *sorted = model_sorted(found, "bytes", "bytes");
        json_array_extend(findings, sorted);
    }
}
