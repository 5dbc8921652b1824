// The first byte selects the reader. A ledger's run is stored as a JSON report that has only a run.
#include "tool/load.h"

#include "common/base/debug.h"
#include "ledger/read/reader.h"
#include "tool/analysis/build.h"
#include "tool/analysis/run/run.h"
#include "tool/formats/json/json_reader.h"
#include "tool/formats/json/json_writer.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char *json_of(const struct report_run *run) {
    struct buffer buffer;
    json_text_print(buffer_open(&buffer),
                    json_writer_report(&(struct report){.schema = REPORT_SCHEMA, .run = *run}));
    return buffer_take(&buffer);
}

// Drops the last phases until the text fits in a ledger.
char *load_run_json(const struct report_run *run) {
    struct report_run kept = *run;
    char *json = json_of(&kept);
    while (strlen(json) >= LEDGER_MAX_RUN_BYTES && kept.phases.count) {
        free(json);
        kept.phases.count = kept.phases.count * 3 / 4;
        json = json_of(&kept);
    }
    return json;
}

static bool add_stored_run(struct report *report, const char *json, struct error *error) {
    FILE *stream = fmemopen((void *)json, strlen(json), "r");
    OWNED_REPORT *stored = stream ? json_reader_read(stream, error) : NULL;
    if (stream)
        fclose(stream);
    if (!stored || !stored->run.id)
        return error_set(error, "the ledger is corrupt: its account of the run is not valid");
    run_set(report, &stored->run);
    return true;
}

struct report *load_contents(const struct ledger_contents *ledger, struct symbols *symbols,
                             bool omit_printed, struct error *error) {
    struct report *report = build_report(ledger, symbols, omit_printed);
    if (!ledger->run_json)
        return report;
    if (!add_stored_run(report, ledger->run_json, error)) {
        report_free(report);
        return NULL;
    }
    struct run_gaps later = {0}; // those that arose after the run was stored
    run_gaps_note_all(&later, run_gap_if(ledger->header.name_wanted == 1, GAP_NAME_WANTED), 0);
    run_gaps_add(&later, report, &report->run);
    return report;
}

// False for stdin and pipes, which have no folder to search for the other ledgers of the run.
static bool has_folder(FILE *stream) {
    struct stat status;
    return stream != stdin && (fstat(fileno(stream), &status) != 0 || S_ISREG(status.st_mode));
}

static void add_run_of_one(struct report *report, const struct ledger_contents *ledger) {
    struct run_processes processes = {0};
    run_process_add(&processes, "-", ledger, report);
    run_process_finish(&processes);
    run_build(report, ledger->header.run, &processes, &(struct run_observed){0}, NULL);
    region_free(&processes.region);
}

static struct report *load_ledger(FILE *stream, struct symbols *symbols, bool omit_printed,
                                  struct error *error) {
    struct ledger_contents *ledger = ledger_read(stream, error);
    struct report *report = ledger ? load_contents(ledger, symbols, omit_printed, error) : NULL;
    if (report && !report->run.id && contents_has_lineage(ledger) && !has_folder(stream))
        add_run_of_one(report, ledger);
    contents_free(ledger);
    return report;
}

struct report *load_stream(FILE *stream, struct symbols *symbols, bool omit_printed,
                           struct error *error) {
    int first = getc(stream);
    if (first == EOF) {
        error_set(error, "%s", ferror(stream) ? strerror(errno) : "the file is empty");
        return NULL;
    }
    ungetc(first, stream);
    struct report *report = first == (uint8_t)LEDGER_MAGIC[0]
                                ? load_ledger(stream, symbols, omit_printed, error)
                                : json_reader_read(stream, error);
    DEBUG_ASSERT(!report || field_all_valid(&schema_report, report));
    return report;
}

struct report *load_path(const char *path, struct symbols *symbols, bool omit_printed,
                         struct error *error) {
    bool standard = strcmp(path, "-") == 0;
    FILE *stream = standard ? stdin : fopen(path, "re");
    if (!stream) {
        error_set(error, "%s", strerror(errno));
        return NULL;
    }
    struct report *report = load_stream(stream, symbols, omit_printed, error);
    if (!standard)
        fclose(stream);
    return report;
}
