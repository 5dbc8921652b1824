// Reads a JSON report within a memory budget, and checks it against the schema.
#include "report/load.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LARGEST_FILE (512 * MIB)

// Compact reports take under 12 times their size in memory. A file that is all brackets takes 70.
#define BASE_BUDGET (16 * MIB)
enum { BUDGET_PER_BYTE = 20 };

enum type { COUNT, REAL, TEXT, FLAG, OBJECT, OBJECTS, TEXTS, INTEGERS };

struct field {
    const char *key;
    enum type type;
    bool required; // otherwise it may be missing or null
    const struct field *fields;
};

#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})
#define NEEDED(name, kind) \
    { .key = (name), .type = (kind), .required = true }
#define MAYBE(name, kind) \
    { .key = (name), .type = (kind) }
#define FIGURES                                                                             \
    NEEDED("allocations", COUNT), NEEDED("peak_bytes", COUNT), NEEDED("live_bytes", COUNT), \
        MAYBE("frees", COUNT), MAYBE("held_bytes", COUNT), MAYBE("idle_bytes", COUNT),      \
        MAYBE("peak_held_bytes", COUNT)
#define SHARE                                                                                  \
    NEEDED("allocations", COUNT), NEEDED("bytes_at_peak", COUNT), NEEDED("live_bytes", COUNT), \
        MAYBE("largest_bytes", COUNT)

static const struct field *const schema =
    FIELDS(MAYBE("pid", COUNT), MAYBE("command", TEXT), MAYBE("allocator", TEXT),
           MAYBE("workspace_allocator", TEXT), NEEDED("finished", FLAG), NEEDED("hooks", TEXTS),
           NEEDED("warnings", TEXTS),
           {"totals", OBJECT, true,
            FIELDS(FIGURES, MAYBE("peak_rss_bytes", COUNT), MAYBE("peak_seconds", REAL))},
           {"devices", OBJECTS, false, FIELDS(NEEDED("name", TEXT), FIGURES)},
           {"scopes", OBJECTS, true, FIELDS(NEEDED("name", TEXT), FIGURES)},
           {"sites", OBJECTS, true,
            FIELDS(NEEDED("scope", TEXT), MAYBE("operator", TEXT), MAYBE("location", TEXT),
                   MAYBE("python_line", TEXT), MAYBE("dtype", TEXT), MAYBE("shape", INTEGERS),
                   SHARE, {"threads", OBJECTS, false, FIELDS(MAYBE("name", TEXT), SHARE)},
                   {"frames", OBJECTS, true,
                    FIELDS(MAYBE("function", TEXT), MAYBE("file", TEXT), MAYBE("line", COUNT),
                           MAYBE("module", TEXT))})},
           {"timeline", OBJECTS, true,
            FIELDS(NEEDED("seconds", REAL), NEEDED("live_bytes", COUNT), MAYBE("held_bytes", COUNT),
                   MAYBE("rss_bytes", COUNT))},
           {"findings", OBJECTS, true,
            FIELDS(NEEDED("kind", TEXT), MAYBE("bytes", COUNT), NEEDED("message", TEXT))});

static bool has_type(const json_t *value, enum type type) {
    static const json_type element_types[] = {
        [OBJECTS] = JSON_OBJECT, [TEXTS] = JSON_STRING, [INTEGERS] = JSON_INTEGER};
    switch (type) {
    case COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case REAL:
        return json_is_number(value);
    case TEXT:
        return json_is_string(value);
    case FLAG:
        return json_is_boolean(value);
    case OBJECT:
        return json_is_object(value);
    default:
        EACH(element, value) {
            if (json_typeof(element) != element_types[type])
                return false;
        }
        return json_is_array(value);
    }
}

static bool check_fields(const json_t *object, const char *parent, const struct field *fields,
                         struct error *error) {
    static const char *const type_names[] = {"a whole number from 0 up",
                                             "a number",
                                             "a string",
                                             "true or false",
                                             "an object",
                                             "a list of objects",
                                             "a list of strings",
                                             "a list of whole numbers"};
    for (const struct field *field = fields; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if ((!value || json_is_null(value)) && !field->required)
            continue;
        if (!value)
            return error_set(error, "the JSON report lacks \"%s\" in %s", field->key, parent);
        if (!has_type(value, field->type))
            return error_set(error, "in the JSON report, \"%s\" in %s is not %s", field->key,
                             parent, type_names[field->type]);
        if (field->type == OBJECT && !check_fields(value, field->key, field->fields, error))
            return false;
        EACH(element, value) {
            if (field->fields && !check_fields(element, field->key, field->fields, error))
                return false;
        }
    }
    return true;
}

static bool check_report(const json_t *report, struct error *error) {
    uint64_t version = number(report, "schema");
    if (!version)
        return error_set(error, "not a tvmem report: the JSON has no \"schema\" number");
    if (version > REPORT_SCHEMA)
        return error_set(error,
                         "the report has schema %llu, from a newer tvmem; this one reads up to %d",
                         (unsigned long long)version, REPORT_SCHEMA);
    return check_fields(report, "the top level", schema, error);
}

// jansson's allocator hook takes no context.
static struct {
    uint64_t read, allocated;
    bool oversized;
} parse;

static void *counted_malloc(size_t size) {
    parse.allocated += size;
    void *memory = malloc(size);
    if (!memory) {
        // jansson does not survive every failed allocation, so the message comes from here.
        fputs("tvmem: the JSON report is too large for the memory that is available\n", stderr);
        exit(2);
    }
    return memory;
}

static size_t feed(void *buffer, size_t size, void *stream) {
    parse.oversized =
        parse.read > LARGEST_FILE || parse.allocated > BASE_BUDGET + BUDGET_PER_BYTE * parse.read;
    size_t count = parse.oversized ? 0 : fread(buffer, 1, size, stream);
    parse.read += count;
    return count;
}

// Leaves the stream at the opening brace.
static bool check_opening(FILE *stream, struct error *error) {
    enum { MOST_BLANKS = 4096 };
    int c = getc(stream);
    if (c == 0xff || c == 0xfe) {
        if (getc(stream) == (c ^ 1))
            return error_set(error, "the file is UTF-16; save the JSON report as UTF-8");
    } else if (c == 0xef && getc(stream) == 0xbb && getc(stream) == 0xbf) {
        c = getc(stream);
    }
    for (int i = 0; i < MOST_BLANKS && c > 0 && strchr(" \t\r\n", c); i++)
        c = getc(stream);
    if (c != '{')
        return error_set(error, "not a tvmem ledger or JSON report");
    ungetc(c, stream);
    struct stat status;
    if (fileno(stream) >= 0 && fstat(fileno(stream), &status) == 0 &&
        (uint64_t)status.st_size > LARGEST_FILE)
        return error_set(error, "the file is too large for a JSON report (over 512 MiB)");
    return true;
}

json_t *report_parse_json(FILE *stream, struct error *error) {
    if (!check_opening(stream, error))
        return NULL;
    json_error_t problem;
    memset(&parse, 0, sizeof parse);
    json_set_alloc_funcs(counted_malloc, free);
    json_t *report = json_load_callback(feed, stream, JSON_REJECT_DUPLICATES, &problem);
    model_start();
    if (parse.oversized)
        error_set(error, "the JSON is too large or too finely divided to be a tvmem report");
    else if (ferror(stream))
        error_set(error, "%s", strerror(errno));
    else if (!report && json_error_code(&problem) == json_error_premature_end_of_input)
        error_set(error, "the JSON report is cut short at line %d", problem.line);
    else if (!report)
        error_set(error, "the JSON is not valid at line %d: %s", problem.line, problem.text);
    else if (check_report(report, error))
        return report;
    json_decref(report);
    return NULL;
}
