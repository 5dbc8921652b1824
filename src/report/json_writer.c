// JSON, in ASCII so that no name can steer a terminal, with one element of each list to a line.
#include "report/formats.h"

#include <string.h>

static void write_value(FILE *out, const json_t *value) {
    OWNED_TEXT *dumped =
        json_dumps(value, JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    for (const char *rest = dumped; *rest;) {
        size_t plain = strcspn(rest, "\x7f");
        fwrite(rest, 1, plain, out);
        rest += plain;
        if (*rest && *rest++)
            fputs("\\u007f", out);
    }
}

void json_write(FILE *out, const json_t *report) {
    const char *separator = "{";
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)report, key, value) {
        OWNED_JSON *name = json_string(key);
        fprintf(out, "%s\n  ", separator);
        write_value(out, name);
        fputs(": ", out);
        separator = ",";
        if (!json_array_size(value)) {
            write_value(out, value);
            continue;
        }
        EACH(element, value) {
            fputs(element_index ? ",\n    " : "[\n    ", out);
            write_value(out, element);
        }
        fputs("\n  ]", out);
    }
    fputs("\n}\n", out);
}
