// A verdict shows the end of the range that decides it.
#include "tool/commands/check/limits.h"

#include "common/base/size.h"
#include "tool/cli.h"
#include "tool/model/str.h"

#include <inttypes.h>

// One decimal of a GiB is too coarse for a verdict: 1.25 GiB would read as 1.3.
static struct size_text format_closely(uint64_t bytes) {
    struct size_text out = size_format(bytes);
    if (bytes < GIB || bytes >= KIB * GIB)
        return out;
    size_t length = (size_t)snprintf(out.text, sizeof out.text, "%.3f", (double)bytes / GIB);
    while (out.text[length - 1] == '0' && out.text[length - 2] != '.')
        length--;
    snprintf(out.text + length, sizeof out.text - length, " GiB");
    return out;
}
#define CLOSELY(bytes) (format_closely(bytes).text)

struct limits limits_fixed(uint64_t bytes) {
    struct limit limit = {.bytes = bytes};
    snprintf(limit.name, sizeof limit.name, "the limit of %s", CLOSELY(bytes));
    return (struct limits){.strict = limit, .lenient = limit};
}

static struct limit limit_above(struct tolerance tolerance, uint64_t earlier) {
    double share = (double)earlier * tolerance.percent / 100;
    uint64_t allowance =
        share < (double)INT64_MAX ? report_capped_sum(tolerance.bytes, (uint64_t)share) : INT64_MAX;
    struct limit limit = {.bytes = report_capped_sum(earlier, allowance)};
    snprintf(limit.name, sizeof limit.name, "the baseline's %s plus %s", CLOSELY(earlier),
             CLOSELY(allowance));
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
        end, CLOSELY(bytes), bytes, processes > 1 ? together : "", holds ? "within" : "over",
        bytes <= limits.strict.bytes ? limits.strict.name : limits.lenient.name, allocator);
}
