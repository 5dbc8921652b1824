// Counts and bytes in use are summed from the sites, so they always agree with them.
#include "report/build.h"

#include "base/size.h"
#include "ledger/peak.h"
#include "report/findings.h"
#include "report/names.h"

#include <stdlib.h>
#include <string.h>

static json_t *seconds(uint64_t nanoseconds) {
    uint64_t microseconds = nanoseconds / 1000;
    return json_real((double)microseconds / 1e6);
}

static void add_process(const struct ledger_contents *ledger, json_t *report) {
    static const char *const hook_names[HOOK_COUNT] = {"data-space", "workspace", "storage",
                                                       "c-api",      "operators", "parallel-launch",
                                                       "rtti-scan",  "python"};
    char *words[sizeof ledger->header.command];
    size_t count = 0;
    for (size_t at = 0; at < ledger->header.command_size;
         at += strlen(ledger->header.command + at) + 1)
        words[count++] = (char *)ledger->header.command + at;
    words[count] = NULL;
    OWNED_TEXT *command = names_command(words);
    set_number(report, "schema", REPORT_SCHEMA);
    set_number(report, "pid", (uint64_t)ledger->header.pid);
    set_number(report, "parent_pid", (uint32_t)ledger->header.parent_pid);
    set_text(report, "command", command);
    set_text(report, "allocator", ledger->header.allocator);
    set_text(report, "workspace_allocator", ledger->header.workspace_allocator);
    set_flag(report, "finished", ledger->header.finished);
    set_flag(report, "running", !ledger->header.finished && ledger->writer_alive);
    set_flag(report, "forked", ledger->header.forked);
    json_t *hooks = child_array(report, "hooks");
    for (unsigned i = 0; i < HOOK_COUNT; i++)
        if (ledger->header.hooks & 1U << i)
            json_array_append_new(hooks, json_string(hook_names[i]));
}

static void add_warnings(const struct ledger_contents *ledger, bool omit_printed, json_t *report) {
    json_t *warnings = child_array(report, "warnings");
    for (size_t i = 0; i < ledger->warning_count; i++)
        if (!(omit_printed && ledger->warnings[i].printed))
            json_array_append_new(warnings, model_text(ledger->warnings[i].text));
    if (ledger->totals.in_flight && ledger->totals.in_flight_scope < ledger->scope_count &&
        !ledger->writer_alive) {
        OWNED_TEXT *scope = names_scope(&ledger->scopes[ledger->totals.in_flight_scope]);
        OWNED_TEXT *warning = model_format("a block of %s in %s was in flight when the process "
                                           "ended; the figures may be off by that much",
                                           SIZE(ledger->totals.in_flight_bytes), scope);
        json_array_append_new(warnings, model_text(warning));
    } else if (!peak_adds_up(ledger)) {
        json_array_append_new(warnings, json_string("blocks were in flight while the ledger was "
                                                    "read; the sites may not add up to the peak"));
    }
}

struct tally {
    uint64_t allocations, frees, live, at_peak, inherited, inherited_at_peak;
};

static void add_to_tally(struct tally *tally, const struct ledger_site *sum) {
    tally->allocations += sum->allocations;
    tally->frees += sum->frees;
    tally->live += sum->live;
    tally->at_peak += sum->at_peak;
    tally->inherited += sum->inherited ? sum->live : 0;
    tally->inherited_at_peak += sum->inherited ? sum->at_peak : 0;
}

// Held bytes are brought up to date less often than bytes in use, but are never fewer.
static void set_figures(json_t *object, const struct tally *tally,
                        const struct ledger_level *level) {
    uint64_t held = max_u64(level->held, tally->live);
    uint64_t peak = max_u64(level->peak, tally->live);
    set_number(object, "allocations", tally->allocations);
    set_number(object, "frees", tally->frees);
    set_number(object, "peak_bytes", peak);
    set_number(object, "live_bytes", tally->live);
    set_number(object, "held_bytes", held);
    set_number(object, "idle_bytes", held - tally->live);
    set_number(object, "peak_held_bytes", max_u64(level->peak_held, peak));
    set_number(object, "inherited_bytes", tally->inherited);
}

static void add_scope(const struct ledger_scope *scope, const struct tally *tally, json_t *report) {
    json_t *object = json_object();
    OWNED_TEXT *name = names_scope(scope);
    OWNED_TEXT *device = names_device(scope->device_type, scope->device_id);
    set_text(object, "name", name);
    set_text(object, "device", device);
    set_text(object, "role", names_role(scope->role));
    set_text(object, "mem_scope", scope->mem_scope);
    set_figures(object, tally, &scope->level);
    set_number(object, "bytes_at_peak", tally->at_peak);
    json_object_set_new(object, "arena", scope->arena ? json_integer(scope->arena) : json_null());
    json_array_append_new(child_array(report, "scopes"), object);
}

static void add_totals(const struct ledger_contents *ledger, const struct tally *cpu,
                       json_t *report) {
    json_t *totals = child_object(report, "totals");
    struct ledger_sample last = ledger->sample_count ? ledger->samples[ledger->sample_count - 1]
                                                     : (struct ledger_sample){0};
    uint64_t peak_rss = ledger->totals.peak_rss == LEDGER_UNKNOWN ? 0 : ledger->totals.peak_rss;
    set_figures(totals, cpu, &ledger->devices[0].level);
    set_number(totals, "inherited_bytes_at_peak", cpu->inherited_at_peak);
    set_number(totals, "peak_rss_bytes", peak_rss);
    set_number(totals, "rss_bytes", last.rss);
    set_number(totals, "other_bytes", excess(last.rss, last.held));
    static const char *const from_proc[] = {"peak_rss_bytes", "rss_bytes", "other_bytes"};
    for (size_t i = 0; !peak_rss && i < COUNT_OF(from_proc); i++)
        json_object_set_new(totals, from_proc[i], json_null());
    set_number(totals, "kernel_calls", findings_kernel_calls(ledger));
    json_object_set_new(totals, "peak_seconds", seconds(ledger->devices[0].peak_time));
}

static void add_figures(const struct ledger_contents *ledger, const struct sites *sites,
                        json_t *report) {
    struct tally scopes[LEDGER_SCOPES] = {0};
    struct tally devices[LEDGER_DEVICES] = {0};
    for (size_t i = 0; i < sites->count; i++) {
        const struct ledger_site *sum = &sites->items[i].sum;
        add_to_tally(&scopes[sum->key.scope], sum);
        add_to_tally(&devices[ledger->scopes[sum->key.scope].device], sum);
    }
    add_totals(ledger, &devices[0], report);
    for (uint32_t i = 0; i < ledger->scope_count; i++)
        add_scope(&ledger->scopes[i], &scopes[i], report);
    for (uint32_t i = 1; i < ledger->device_count; i++) {
        json_t *device = json_object();
        OWNED_TEXT *name = names_device(ledger->devices[i].type, ledger->devices[i].id);
        set_text(device, "name", name);
        set_figures(device, &devices[i], &ledger->devices[i].level);
        json_array_append_new(child_array(report, "devices"), device);
    }
}

static void add_point(json_t *report, uint64_t time, uint64_t live, uint64_t held, uint64_t rss) {
    json_t *point = json_pack("{s:o}", "seconds", seconds(time));
    set_number(point, "live_bytes", live);
    set_number(point, "held_bytes", max_u64(held, live));
    set_number(point, "rss_bytes", rss);
    json_array_append_new(child_array(report, "timeline"), point);
}

// Each point is the high of its stretch. A last one gives the state at the end.
static void add_timeline(const struct ledger_contents *ledger, json_t *report) {
    if (!ledger->sample_count)
        return;
    const struct ledger_sample *last = &ledger->samples[ledger->sample_count - 1];
    const struct ledger_device *cpu = &ledger->devices[0];
    uint64_t highest = 0;
    for (const struct ledger_sample *sample = ledger->samples; sample <= last; sample++) {
        add_point(report, sample->time, sample->most_live, sample->most_held, sample->most_rss);
        highest = max_u64(highest, sample->most_live);
    }
    uint64_t end = max_u64(last->time, cpu->peak_time);
    if (highest < cpu->level.peak) // it came after the last sample
        add_point(report, end, cpu->level.peak, cpu->held_at_peak, last->rss);
    const json_t *totals = json_object_get(report, "totals");
    add_point(report, end, number(totals, "live_bytes"), number(totals, "held_bytes"), last->rss);
}

json_t *report_build(const struct ledger_contents *ledger, struct symbols *symbols,
                     bool omit_printed) {
    static const char *const lists[] = {"findings", "devices", "scopes", "sites", "timeline"};
    json_t *report = json_object();
    add_process(ledger, report);
    add_warnings(ledger, omit_printed, report);
    child_object(report, "totals");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        child_array(report, lists[i]);
    struct sites sites = sites_build(ledger, symbols, report);
    add_figures(ledger, &sites, report);
    add_timeline(ledger, report);
    findings_add(ledger, &sites, report);
    free(sites.items);
    return report;
}
