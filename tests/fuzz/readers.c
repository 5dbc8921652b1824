// libFuzzer target: any bytes go to the ledger or JSON reader, and what is accepted to every
// format.
#include "report/changes.h"
#include "report/formats.h"
#include "report/load.h"
#include "report/text.h"

#include <stdlib.h>
#include <string.h>

static void render(const json_t *report) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    const struct terminal terminal = {.out = out, .is_terminal = true, .columns = 60};
    for (enum grouping by = 0; by < GROUPING_COUNT; by++)
        text_report(&terminal, report, by, 5);
    OWNED_JSON *changes = changes_build(report, report, BY_SITE);
    folded_write(out, report, "bytes_at_peak");
    OWNED_TEXT *printed = buffer_take(&buffer);
    if (json_array_size(changes) || strpbrk(printed, "\033\r\a"))
        abort();

    html_write(buffer_open(&buffer), report);
    pprof_write(buffer.stream, report);
    free(buffer_take(&buffer));

    // Whatever is written as JSON must read back.
    struct error error;
    json_write(buffer_open(&buffer), report);
    OWNED_TEXT *json = buffer_take(&buffer);
    FILE *stream = fmemopen(json, buffer.size, "r");
    OWNED_JSON *again = report_parse_json(stream, &error);
    fclose(stream);
    if (!again)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *stream = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!stream)
        return 0;
    model_start();
    struct error error;
    struct symbols *symbols = symbols_open();
    OWNED_JSON *report = report_read(stream, symbols, false, &error);
    if (report)
        render(report);
    symbols_close(symbols);
    fclose(stream);
    return 0;
}
