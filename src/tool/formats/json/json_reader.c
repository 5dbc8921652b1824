// jansson parses the file, and schema.c says which member of which struct each value goes to.
#include "tool/formats/json/json_reader.h"

#include "common/base/debug.h"
#include "tool/formats/json/json_text.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <math.h>

// One step on the way from the top level to an object. The steps lie on the stack.
struct step {
    struct step *outer;
    const char *key;
    int64_t index; // -1 unless the key's value is a list
};

struct reader {
    struct report *report;
    struct error *error;
    struct step *place; // of the object that is being read; NULL at the top level
};

// Such as "sites[3].frames[0]".
static char *name_place(const struct step *step) {
    if (!step)
        return str_copy("the top level");
    OWNED_TEXT *outer = step->outer ? name_place(step->outer) : NULL;
    OWNED_TEXT *index = step->index < 0 ? NULL : str_format("[%" PRId64 "]", step->index);
    return str_format("%s%s%s%s", str_or(outer, ""), outer ? "." : "", step->key,
                      str_or(index, ""));
}

// A script that scales a figure writes 60000000.0, which is a whole number too.
static bool is_whole(const json_t *value) {
    double real = json_real_value(value);
    return json_is_integer(value) ||
           (json_is_real(value) && real == floor(real) && fabs(real) < 0x1p63);
}

static int64_t whole_value(const json_t *value) {
    return json_is_real(value) ? (int64_t)json_real_value(value) : json_integer_value(value);
}

static const char *const type_names[] = {[FIELD_COUNT] = "a whole number from 0 up",
                                         [FIELD_MAYBE_COUNT] = "a whole number from 0 up",
                                         [FIELD_CHANGE] = "a whole number",
                                         [FIELD_REAL] = "a number",
                                         [FIELD_TEXT] = "a string",
                                         [FIELD_FLAG] = "true or false",
                                         [FIELD_RECORD] = "an object",
                                         [FIELD_RECORDS] = "a list of objects",
                                         [FIELD_SHARED_RECORDS] = "a list of objects",
                                         [FIELD_TEXTS] = "a list of strings",
                                         [FIELD_INTEGERS] = "a list of whole numbers"};

static bool is_element(const struct field *field, const json_t *value) {
    return json_typeof(value) == (field->type == FIELD_TEXTS      ? JSON_STRING
                                  : field->type == FIELD_INTEGERS ? JSON_INTEGER
                                                                  : JSON_OBJECT);
}

static bool has_type(const struct field *field, const json_t *value) {
    switch (field->type) {
    case FIELD_COUNT:
    case FIELD_MAYBE_COUNT:
        return is_whole(value) && whole_value(value) >= 0;
    case FIELD_CHANGE:
        return is_whole(value);
    case FIELD_REAL:
        return json_is_number(value);
    case FIELD_TEXT:
        return json_is_string(value);
    case FIELD_FLAG:
        return json_is_boolean(value);
    case FIELD_RECORD:
        return json_is_object(value);
    default:
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!is_element(field, json_array_get(value, i)))
                return false;
        return json_is_array(value);
    }
}

static const char *share_string(struct reader *reader, const json_t *value) {
    return report_share(reader->report, json_string_value(value), json_string_length(value));
}

static bool read_record(struct reader *reader, const struct record_type *type, const json_t *object,
                        void *record);

static bool read_element(struct reader *reader, const struct field *field, const json_t *value,
                         void *element) {
    if (field->type == FIELD_RECORDS)
        return read_record(reader, field->record, value, element);
    if (field->type == FIELD_SHARED_RECORDS) {
        uint64_t record[16] = {0};
        DEBUG_ASSERT(field->record->size <= sizeof record);
        if (!read_record(reader, field->record, value, record))
            return false;
        *(const void **)element = report_share(reader->report, record, field->record->size);
    } else if (field->type == FIELD_TEXTS) {
        *(const char **)element = share_string(reader, value);
    } else {
        *(int64_t *)element = json_integer_value(value);
    }
    return true;
}

static bool read_list(struct reader *reader, const struct field *field, const json_t *array,
                      struct list *list) {
    size_t size = field->type == FIELD_RECORDS    ? field->record->size
                  : field->type == FIELD_INTEGERS ? sizeof(int64_t)
                                                  : sizeof(void *);
    char *elements = list_extend(&reader->report->region, list, size, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++) {
        reader->place->index = (int64_t)i;
        if (!read_element(reader, field, json_array_get(array, i), elements + i * size))
            return false;
    }
    return true;
}

// `value` has the field's type.
static bool read_value(struct reader *reader, const struct field *field, const json_t *value,
                       void *member) {
    switch (field->type) {
    case FIELD_COUNT:
        *(uint64_t *)member = (uint64_t)whole_value(value);
        return true;
    case FIELD_MAYBE_COUNT:
        *(struct maybe_count *)member = report_known((uint64_t)whole_value(value));
        return true;
    case FIELD_CHANGE:
        *(int64_t *)member = whole_value(value);
        return true;
    case FIELD_REAL:
        *(double *)member = json_number_value(value);
        return true;
    case FIELD_TEXT:
        *(const char **)member = share_string(reader, value);
        return true;
    case FIELD_FLAG:
        *(bool *)member = json_is_true(value);
        return true;
    case FIELD_RECORD:
        return read_record(reader, field->record, value, member);
    default:
        return read_list(reader, field, value, member);
    }
}

static bool refuse(const struct reader *reader, const struct field *field, bool is_present) {
    OWNED_TEXT *place = name_place(reader->place);
    if (!is_present)
        return error_set(reader->error, "the JSON report lacks \"%s\" in %s", field->key, place);
    return error_set(reader->error, "in the JSON report, \"%s\" in %s is not %s", field->key, place,
                     type_names[field->type]);
}

static bool read_record(struct reader *reader, const struct record_type *type, const json_t *object,
                        void *record) {
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        const json_t *value = json_object_get(object, field->key);
        if (field->rule == FIELD_OPTIONAL && (!value || json_is_null(value)))
            continue;
        if (!value || !has_type(field, value))
            return refuse(reader, field, value != NULL);
        struct step step = {.outer = reader->place, .key = field->key, .index = -1};
        reader->place = &step;
        bool is_read = read_value(reader, field, value, field_member(field, record));
        reader->place = step.outer;
        if (!is_read)
            return false;
    }
    return true;
}

// This comes first, since a newer schema would explain any other error.
static bool check_schema(const json_t *root, struct error *error) {
    int64_t schema = json_integer_value(json_object_get(root, "schema"));
    if (schema <= 0)
        return error_set(error, "not a tvmem report: the JSON has no \"schema\" number");
    if (schema > REPORT_SCHEMA)
        return error_set(
            error, "the report has schema %" PRId64 ", from a newer tvmem; this one reads up to %d",
            schema, REPORT_SCHEMA);
    return true;
}

struct report *json_reader_read(FILE *stream, struct error *error) {
    struct report *report = report_new();
    struct reader reader = {.report = report, .error = error};
    report->json = json_text_parse(stream, error);
    if (report->json && check_schema(report->json, error) &&
        read_record(&reader, &schema_report, report->json, report))
        return report;
    report_free(report);
    return NULL;
}
