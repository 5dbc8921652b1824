// The CPU's figures alone.
#include "report/formats/processes_text.h"

#include "base/size.h"
#include "report/model/str.h"

#include <inttypes.h>

void processes_text_table(const struct terminal *terminal, const struct reports *reports) {
    uint64_t peak = 0;
    uint64_t live = 0;
    uint64_t allocations = 0;
    terminal_line(terminal, STYLE_HEADING, "%" PRIu32 " processes", reports->count);
    terminal_line(terminal, STYLE_FAINT, "%8s %10s %10s %10s %12s  %s", "pid", "peak", "in use",
                  "inherited", "allocations", "command");
    for (size_t i = 0; i < reports->count; i++) {
        const struct report *report = reports->items[i];
        const struct figures *cpu = &report->totals.figures;
        terminal_line(terminal, STYLE_PLAIN, "%8" PRIu64 " %10s %10s %10s %12" PRIu64 "  %s",
                      report->pid, SIZE(cpu->peak_bytes), SIZE(cpu->live_bytes),
                      SIZE(cpu->inherited_bytes), cpu->allocations, str_or(report->command, "?"));
        peak += excess(cpu->peak_bytes, report->totals.inherited_bytes_at_peak);
        live += excess(cpu->live_bytes, cpu->inherited_bytes);
        allocations += cpu->allocations;
    }
    terminal_line(terminal, STYLE_HEADING, "%8s %10s %10s %10s %12" PRIu64, "sum", SIZE(peak),
                  SIZE(live), "", allocations);
    terminal_wrap(
        terminal, STYLE_FAINT,
        "The sum counts inherited bytes once. The peaks may not have come at the same time.");
}
