// Copies each piece of the document into structs, as schema.c directs, and notes its spelling.
//
// A wrong or missing value does not stop the reading, because two other causes matter more and may
// show later: broken syntax, and a schema number from a newer tvmem.
#include "tool/formats/json/json_reader.h"

#include "common/base/debug.h"
#include "tool/formats/json/json_in.h"
#include "tool/formats/json/json_out.h"
#include "tool/formats/json/spelling.h"
#include "tool/model/memory.h"
#include "tool/model/schema.h"

#include <inttypes.h>

struct reader {
    struct report *report;

    // The spellings of the objects being read, outermost first. Each is taken off when it is whole.
    struct {
        LIST_OF(char);
    } spellings;

    // The fault to tell is the first one under the top-level field that comes first in the schema.
    const struct field *top_field, *faulty_field;
    struct error fault;
};

// One object on its way into a record.
struct object {
    const struct record_type *type;
    void *record;
    const char *name; // for messages
    bool seen[SPELLING_MAX_FIELDS];
};

static bool is_first_fault(struct reader *reader) {
    if (reader->faulty_field && reader->faulty_field <= reader->top_field)
        return false;
    reader->faulty_field = reader->top_field;
    return true;
}

static void note_wrong_type(struct reader *reader, const struct object *object,
                            const struct field *field) {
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
    if (is_first_fault(reader))
        error_set(&reader->fault, "in the JSON report, \"%s\" in %s is not %s", field->key,
                  object->name, type_names[field->type]);
}

static void check_present(struct reader *reader, const struct object *object, size_t index) {
    const struct field *field = &object->type->fields[index];
    if (field->rule == FIELD_REQUIRED && !object->seen[index] && is_first_fault(reader))
        error_set(&reader->fault, "the JSON report lacks \"%s\" in %s", field->key, object->name);
}

static int spell_bytes(const char *bytes, size_t size, void *context) {
    struct reader *reader = context;
    LIST_APPEND(&reader->report->region, &reader->spellings, bytes, size);
    return 0;
}

static void spell_byte(struct reader *reader, char byte) {
    spell_bytes(&byte, 1, reader);
}

static void spell_value(struct reader *reader, const json_t *value) {
    if (!value || json_dump_callback(value, spell_bytes, reader, JSON_OUT_FLAGS) != 0)
        memory_exhausted();
}

static void spell_key(struct reader *reader, const char *key) {
    json_t *string = json_string(key);
    spell_value(reader, string);
    json_decref(string);
    spell_byte(reader, ':');
}

static void spell_field(struct reader *reader, const struct object *object,
                        const struct field *field) {
    spell_byte(reader, (char)(SPELLING_FIELD + (field - object->type->fields)));
}

// The size of one element in the field's list; 0 if the field is no list.
static size_t element_size(const struct field *field) {
    switch (field->type) {
    case FIELD_RECORDS:
        return field->record->size;
    case FIELD_SHARED_RECORDS:
    case FIELD_TEXTS:
        return sizeof(void *);
    case FIELD_INTEGERS:
        return sizeof(int64_t);
    default:
        return 0;
    }
}

static bool is_element(const struct field *field, const json_t *value) {
    return json_typeof(value) == (field->type == FIELD_TEXTS      ? JSON_STRING
                                  : field->type == FIELD_INTEGERS ? JSON_INTEGER
                                                                  : JSON_OBJECT);
}

static bool has_type(const struct field *field, const json_t *value) {
    switch (field->type) {
    case FIELD_COUNT:
    case FIELD_MAYBE_COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case FIELD_CHANGE:
        return json_is_integer(value);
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

// Would the writer make this same value from the struct?
static bool survives_in_struct(const struct field *field, const json_t *value) {
    if (json_is_null(value))
        return field->type == FIELD_TEXT || field->type == FIELD_MAYBE_COUNT ||
               field->type == FIELD_INTEGERS || field->zero == FIELD_ZERO_NULL;
    if (field->type == FIELD_REAL)
        return json_is_real(value);
    if (field->type == FIELD_COUNT && field->zero == FIELD_ZERO_NULL)
        return json_integer_value(value) > 0;
    return has_type(field, value);
}

static const char *share_string(struct reader *reader, const json_t *value) {
    return report_share(reader->report, json_string_value(value), json_string_length(value));
}

static void read_record(struct reader *reader, const struct field *field, const json_t *value,
                        void *record);

static const void *read_shared_record(struct reader *reader, const struct field *field,
                                      const json_t *value) {
    uint64_t scratch[16] = {0};
    DEBUG_ASSERT(field->record->size <= sizeof scratch);
    read_record(reader, field, value, scratch);
    return report_share(reader->report, scratch, field->record->size);
}

static void read_element(struct reader *reader, const struct field *field, const json_t *value,
                         void *element) {
    if (field->type == FIELD_RECORDS)
        read_record(reader, field, value, element);
    else if (field->type == FIELD_SHARED_RECORDS)
        *(const void **)element = read_shared_record(reader, field, value);
    else if (field->type == FIELD_TEXTS)
        *(const char **)element = share_string(reader, value);
    else
        *(int64_t *)element = json_integer_value(value);
}

static void read_list(struct reader *reader, const struct field *field, const json_t *value,
                      struct list *list) {
    size_t size = element_size(field);
    char *elements = list_extend(&reader->report->region, list, size, json_array_size(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        read_element(reader, field, json_array_get(value, i), elements + i * size);
}

// The value has the field's type.
static void read_value(struct reader *reader, const struct field *field, const json_t *value,
                       void *member) {
    switch (field->type) {
    case FIELD_COUNT:
        *(uint64_t *)member = (uint64_t)json_integer_value(value);
        break;
    case FIELD_MAYBE_COUNT:
        *(struct maybe_count *)member = report_known((uint64_t)json_integer_value(value));
        break;
    case FIELD_CHANGE:
        *(int64_t *)member = json_integer_value(value);
        break;
    case FIELD_REAL:
        *(double *)member = json_number_value(value);
        break;
    case FIELD_TEXT:
        *(const char **)member = share_string(reader, value);
        break;
    case FIELD_FLAG:
        *(bool *)member = json_is_true(value);
        break;
    case FIELD_RECORD:
        read_record(reader, field, value, member);
        break;
    default:
        read_list(reader, field, value, member);
    }
}

// NULL for an unknown key.
static const struct field *see_key(struct object *object, const char *key) {
    const struct field *field = field_find(object->type, key);
    if (!field)
        return NULL;
    DEBUG_ASSERT(field->offset > 0); // a record begins with its spelling
    object->seen[field - object->type->fields] = true;
    return field;
}

static void read_member(struct reader *reader, const struct object *object,
                        const struct field *field, const char *key, const json_t *value) {
    if (field && has_type(field, value))
        read_value(reader, field, value, field_member(field, object->record));
    else if (field && (field->rule == FIELD_REQUIRED ||
                       (field->rule == FIELD_OPTIONAL && !json_is_null(value))))
        note_wrong_type(reader, object, field);
    if (field && survives_in_struct(field, value)) {
        spell_field(reader, object, field);
    } else {
        spell_key(reader, key);
        spell_value(reader, value);
        spell_byte(reader, SPELLING_END);
    }
}

static void read_record(struct reader *reader, const struct field *field, const json_t *value,
                        void *record) {
    struct object object = {.type = field->record, .record = record, .name = field->key};
    DEBUG_ASSERT(object.type->field_count <= SPELLING_MAX_FIELDS);
    uint32_t start = reader->spellings.count;
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        read_member(reader, &object, see_key(&object, key), key, member);
    }
    for (size_t i = 0; i < object.type->field_count; i++)
        check_present(reader, &object, i);
    spelling_set(record, report_share(reader->report, reader->spellings.items + start,
                                      reader->spellings.count - start));
    reader->spellings.count = start;
}

// A top-level list that the schema has, one element at a time.
static void stream_list(struct reader *reader, struct json_in *in, const struct object *top,
                        const struct field *field) {
    struct list *list = field_member(field, top->record);
    for (const json_t *value; json_in_next_element(in) && (value = json_in_value(in));) {
        if (!is_element(field, value))
            note_wrong_type(reader, top, field);
        else if (!reader->faulty_field ||
                 field < reader->faulty_field) // or it would be for nothing
            read_element(reader, field, value,
                         list_extend(&reader->report->region, list, element_size(field), 1));
    }
    spell_field(reader, top, field);
}

// Any other top-level list is only spelled.
static void stream_other_list(struct reader *reader, struct json_in *in, const char *key) {
    spell_key(reader, key);
    spell_byte(reader, '[');
    const json_t *value;
    for (size_t i = 0; json_in_next_element(in) && (value = json_in_value(in)); i++) {
        if (i)
            spell_byte(reader, ',');
        spell_value(reader, value);
    }
    spell_byte(reader, ']');
    spell_byte(reader, SPELLING_END);
}

static void read_top_member(struct reader *reader, struct json_in *in, struct object *top,
                            const char *key) {
    const struct field *field = see_key(top, key);
    reader->top_field = field;
    if (!json_in_enter_list(in)) {
        const json_t *value = json_in_value(in);
        if (value)
            read_member(reader, top, field, key, value);
    } else if (field && element_size(field)) {
        stream_list(reader, in, top, field);
    } else {
        if (field && field->rule != FIELD_UNCHECKED)
            note_wrong_type(reader, top, field);
        stream_other_list(reader, in, key);
    }
}

static void read_top(struct reader *reader, struct json_in *in) {
    struct object top = {.type = &schema_report, .record = reader->report, .name = "the top level"};
    spell_bytes("", 0, reader); // gives the list its memory
    for (const char *key; (key = json_in_next_key(in));)
        read_top_member(reader, in, &top, key);
    for (size_t i = 0; i < top.type->field_count; i++) {
        reader->top_field = &top.type->fields[i];
        check_present(reader, &top, i);
    }
    // This spelling may be large, and is already in the report's region, so it is not copied.
    spell_byte(reader, '\0');
    spelling_set(reader->report, reader->spellings.items);
}

static bool check_report(const struct reader *reader, struct error *error) {
    uint64_t version = reader->report->schema;
    if (!version)
        return error_set(error, "not a tvmem report: the JSON has no \"schema\" number");
    if (version > REPORT_SCHEMA)
        return error_set(
            error, "the report has schema %" PRIu64 ", from a newer tvmem; this one reads up to %d",
            version, REPORT_SCHEMA);
    if (reader->faulty_field)
        *error = reader->fault;
    return !reader->faulty_field;
}

struct report *json_reader_read(FILE *stream, struct error *error) {
    struct json_in *in = json_in_open(stream, error);
    if (!in)
        return NULL;
    struct reader reader = {.report = report_new()};
    read_top(&reader, in);
    if (json_in_close(in, error) && check_report(&reader, error))
        return reader.report;
    report_free(reader.report);
    return NULL;
}
