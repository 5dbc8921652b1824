// The processes are joined as for a report, so each peak is what they had at one moment.
#include "tool/commands/ab/holdings.h"

#include "tool/analysis/run/run.h"
#include "tool/gather.h"
#include "tool/model/tvm_names.h"
#include "tool/supervise/preload.h"
#include "tool/supervise/run_notes.h"

#include <string.h>
#include <unistd.h>

static struct holdings holdings_of(const struct report_run *run) {
    struct holdings holdings = {0};
    double held = 0;
    double used = 0;
    for (size_t i = 0; i < run->devices.count; i++) {
        const struct report_run_device *device = &run->devices.items[i];
        held += (double)device->peaks[GAUGE_HELD].bytes;
        used += (double)device->peaks[GAUGE_IN_USE].bytes;
        if (strcmp(device->name, tvm_names_cpu) != 0)
            holdings.on_devices += device->peaks[GAUGE_HELD].bytes;
    }
    holdings.ratio = used > 0 ? held / used : 0;
    return holdings;
}

struct holdings holdings_take(void) {
    OWNED_REGION region = {0};
    struct run_note_list ledgers = run_notes_read(&region, "", preload_directory(), true).ledgers;
    struct run_members members = {0};
    struct symbols *symbols = symbols_open();
    for (size_t i = 0; i < ledgers.count; i++) {
        if (!ledgers.items[i].path)
            continue;
        report_free(gather_load(ledgers.items[i].path, &members, symbols));
        unlink(ledgers.items[i].path);
    }
    symbols_close(symbols);
    run_member_finish(&members);
    OWNED_REPORT *whole = report_new();
    run_build(whole, 0, &members, &(struct run_outside){0}, NULL);
    region_free(&members.region);
    return holdings_of(&whole->run);
}
