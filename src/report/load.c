// Picks the reader from the first byte.
#include "report/load.h"

#include "ledger/reader.h"
#include "report/build.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

json_t *report_read(FILE *stream, struct symbols *symbols, bool omit_printed, struct error *error) {
    int first = getc(stream);
    if (first == EOF) {
        error_set(error, "%s", ferror(stream) ? strerror(errno) : "the file is empty");
        return NULL;
    }
    ungetc(first, stream);
    if (first != (uint8_t)LEDGER_MAGIC[0])
        return report_parse_json(stream, error);
    struct ledger_contents *ledger = ledger_read(stream, error);
    json_t *report = ledger ? report_build(ledger, symbols, omit_printed) : NULL;
    contents_free(ledger);
    return report;
}

json_t *report_load(const char *path, struct symbols *symbols, bool omit_printed,
                    struct error *error) {
    bool standard = strcmp(path, "-") == 0;
    FILE *stream = standard ? stdin : fopen(path, "re");
    if (!stream) {
        error_set(error, "%s", strerror(errno));
        return NULL;
    }
    json_t *report = report_read(stream, symbols, omit_printed, error);
    if (!standard)
        fclose(stream);
    return report;
}
