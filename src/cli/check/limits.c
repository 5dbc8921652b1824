// A verdict shows the end of the range that decides it.
#include "cli/check/limits.h"

#include "base/size.h"
#include "cli/cli.h"
#include "report/model/str.h"

#include <inttypes.h>

struct limits limits_fixed(uint64_t bytes) {
    struct limit limit = {.bytes = bytes};
    snprintf(limit.name, sizeof limit.name, "the limit of %s", SIZE(bytes));
    return (struct limits){.strict = limit, .lenient = limit};
}

static struct limit limit_above(struct tolerance tolerance, uint64_t earlier) {
    double share = (double)earlier * tolerance.percent / 100;
    uint64_t allowance =
        share < (double)INT64_MAX ? report_capped_sum(tolerance.bytes, (uint64_t)share) : INT64_MAX;
    struct limit limit = {.bytes = report_capped_sum(earlier, allowance)};
    snprintf(limit.name, sizeof limit.name, "the baseline's %s plus %s", SIZE(earlier),
             SIZE(allowance));
    return limit;
}

struct limits limits_of_baseline(struct tolerance tolerance, struct range earlier) {
    return (struct limits){.strict = limit_above(tolerance, earlier.least),
                           .lenient = limit_above(tolerance, earlier.most)};
}

int limits_compare(struct range figure, struct limits limits) {
    if (figure.most != UINT64_MAX && figure.most <= limits.strict.bytes)
        return STATUS_OK;
    if (limits.by_ends && figure.least <= limits.strict.bytes &&
        figure.most <= limits.lenient.bytes)
        return STATUS_OK;
    return figure.least > limits.lenient.bytes ? STATUS_EXCEEDED : STATUS_ERROR;
}

void limits_print(const struct terminal *terminal, const char *name, struct range figure,
                  uint64_t processes, struct limits limits, const char *allocator) {
    bool holds = limits_compare(figure, limits) == STATUS_OK;
    uint64_t bytes = holds ? figure.most : figure.least;
    const char *end = figure.least == figure.most ? "" : holds ? "at most " : "at least ";
    OWNED_TEXT *together = str_format(", for %" PRIu64 " processes at one moment,", processes);
    terminal_wrap(
        terminal, holds ? STYLE_PLAIN : STYLE_ALERT,
        "%s: the %s of %s%s (%" PRIu64 " bytes)%s is %s %s (%s)", holds ? "ok" : "FAILED", name,
        end, SIZE(bytes), bytes, processes > 1 ? together : "", holds ? "within" : "over",
        bytes <= limits.strict.bytes ? limits.strict.name : limits.lenient.name, allocator);
}
