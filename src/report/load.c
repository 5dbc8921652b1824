// Picks the reader from the first byte.
#include "report/load.h"

#include "base/debug.h"
#include "ledger/reader.h"
#include "report/analysis/build.h"
#include "report/formats/json_reader.h"
#include "report/model/schema.h"

#include <errno.h>
#include <string.h>

static struct report *load_ledger(FILE *stream, struct symbols *symbols, bool omit_printed,
                                  struct error *error) {
    struct ledger_contents *ledger = ledger_read(stream, error);
    struct report *report = ledger ? build_report(ledger, symbols, omit_printed) : NULL;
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
