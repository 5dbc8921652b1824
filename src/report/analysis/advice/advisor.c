// A sample holds the high of the stretch since the one before it.
#include "report/analysis/advice/advisor.h"

#define LEAST_SAVING (16 * MIB)

enum { LEAST_ONE_PART_IN = 20 };

bool advisor_is_worth(const struct advisor *advisor, uint64_t bytes) {
    return bytes >= max_u64(LEAST_SAVING, advisor->report->rss_peak.bytes / LEAST_ONE_PART_IN);
}

void advisor_give(const struct advisor *advisor, const char *kind, uint64_t saves_bytes,
                  struct host_place place, const char *message) {
    struct report *report = advisor->report;
    *LIST_ADD(&report->region, &report->advice) =
        (struct report_advice){.kind = kind,
                               .saves_bytes = saves_bytes,
                               .message = report_share_text(report, message),
                               .location = place.location,
                               .python_line = place.python_line};
}

struct host_place advisor_place_of(const struct advisor *advisor, const struct host_entry *entry) {
    return host_sites_place(advisor->stacks, advisor->report, entry->stored->native_stack,
                            entry->stored->python_stack);
}

uint64_t advisor_rss_before(const struct advisor *advisor, uint64_t time) {
    const struct ledger_contents *ledger = advisor->ledger;
    uint64_t most = 0;
    for (size_t i = 0; i < ledger->sample_count && ledger->samples[i].time < time; i++)
        most = max_u64(most, ledger->samples[i].most_rss);
    return most;
}

// Of the stretch that holds the time, only its end is known to come after.
uint64_t advisor_rss_after(const struct advisor *advisor, uint64_t time) {
    const struct ledger_contents *ledger = advisor->ledger;
    uint64_t most = 0;
    for (size_t i = 0; i < ledger->sample_count; i++) {
        const struct ledger_sample *sample = &ledger->samples[i];
        if (i && sample[-1].time > time)
            most = max_u64(most, sample->most_rss);
        else if (sample->time > time)
            most = max_u64(most, sample->rss);
    }
    return most;
}

uint64_t advisor_least_rss_after(const struct advisor *advisor, uint64_t time) {
    const struct ledger_contents *ledger = advisor->ledger;
    uint64_t least = advisor->report->rss_peak.bytes;
    for (size_t i = 0; i < ledger->sample_count; i++)
        if (ledger->samples[i].time > time)
            least = min_u64(least, ledger->samples[i].rss);
    return least;
}
