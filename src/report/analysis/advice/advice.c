// Runs each rule, and keeps the advice that is worth a change.
#include "report/analysis/advice/advice.h"

#include "report/analysis/advice/rules.h"

static struct list_rank rank_advice(const void *item, const void *context) {
    return (struct list_rank){.first = ((const struct report_advice *)item)->saves_bytes};
}

void advice_add(const struct advisor *advisor) {
    static void (*const rules[])(const struct advisor *) = {
        load_spike_advise, compiler_loaded_advise, untouched_advise, heap_retained_advise,
        pool_advise};
    if (!advisor->report->rss_peak.bytes)
        return;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        rules[i](advisor);
    LIST_SORT(&advisor->report->advice, rank_advice, NULL);
}
