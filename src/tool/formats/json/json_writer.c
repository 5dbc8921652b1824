// A report that was read from JSON is written as it was parsed. Any other follows schema.c.
#include "tool/formats/json/json_writer.h"

#include "tool/model/schema.h"
#include "tool/model/str.h"

#include <math.h>

json_t *json_writer_count(uint64_t count) {
    return json_integer((json_int_t)min_u64(count, INT64_MAX));
}

json_t *json_writer_maybe(struct maybe_count count) {
    return count.known ? json_writer_count(count.value) : json_null();
}

json_t *json_writer_real(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_writer_text(const char *text) {
    if (!text)
        return json_null();
    OWNED_TEXT *escaped = str_is_utf8(text) ? NULL : str_escape(text, true);
    return json_string_nocheck(str_or(escaped, text));
}

json_t *json_writer_texts(const struct texts *texts) {
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, json_writer_text(texts->items[i]));
    return array;
}

static json_t *integers_json(const struct list *list) {
    if (!list->items)
        return json_null();
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_integer(((const int64_t *)list->items)[i]));
    return array;
}

// Below, `shared` maps the address of a shared record to its JSON. Stacks repeat a few frames many
// times, so each frame is converted once.
static json_t *record_json(const struct record_type *type, const void *record, json_t *shared);

static json_t *shared_record_json(const struct record_type *type, const void *record,
                                  json_t *shared) {
    const char *key = (const char *)&record;
    json_t *object = json_object_getn(shared, key, sizeof record);
    if (!object) {
        object = record_json(type, record, shared);
        json_object_setn_new_nocheck(shared, key, sizeof record, object);
    }
    return json_incref(object);
}

static json_t *records_json(const struct field *field, const void *record, json_t *shared) {
    json_t *array = json_array();
    for (size_t i = 0; i < field_record_count(field, record); i++) {
        const void *item = field_record_at(field, record, i);
        json_array_append_new(array, field->type == FIELD_SHARED_RECORDS
                                         ? shared_record_json(field->record, item, shared)
                                         : record_json(field->record, item, shared));
    }
    return array;
}

static json_t *field_json(const struct field *field, const void *record, json_t *shared) {
    const void *member = field_member(field, record);
    switch (field->type) {
    case FIELD_COUNT:
        return json_writer_count(*(const uint64_t *)member);
    case FIELD_MAYBE_COUNT:
        return json_writer_maybe(*(const struct maybe_count *)member);
    case FIELD_CHANGE:
        return json_integer(*(const int64_t *)member);
    case FIELD_REAL:
        return json_writer_real(*(const double *)member);
    case FIELD_TEXT:
        return json_writer_text(*(const char *const *)member);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)member);
    case FIELD_RECORD:
        return record_json(field->record, member, shared);
    case FIELD_TEXTS:
        return json_writer_texts(member);
    case FIELD_INTEGERS:
        return integers_json(member);
    default:
        return records_json(field, record, shared);
    }
}

static json_t *record_json(const struct record_type *type, const void *record, json_t *shared) {
    json_t *object = json_object();
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        if (field->zero == FIELD_ZERO_SHOWN || !field_is_zero(field, field_member(field, record)))
            json_object_set_new(object, field->key, field_json(field, record, shared));
        else if (field->zero == FIELD_ZERO_NULL)
            json_object_set_new(object, field->key, json_null());
    }
    return object;
}

json_t *json_writer_report(const struct report *report) {
    if (report->json)
        return json_copy(report->json);
    json_auto_t *shared = json_object();
    return record_json(&schema_report, report, shared);
}

json_t *json_writer_counts(const struct counts *counts) {
    return record_json(&schema_common_counts, counts, NULL);
}

json_t *json_writer_cells(const struct counts *counts) {
    json_t *object = json_object();
    for (size_t i = 0; i < schema_counts.field_count; i++) {
        const struct field *field = &schema_counts.fields[i];
        if (field->column)
            json_object_set_new(object, field->key, json_writer_maybe(field_count(field, counts)));
    }
    return object;
}

json_t *json_writer_host_counts(const struct counts *counts) {
    json_t *object = json_writer_counts(counts);
    json_object_set(object, "bytes_at_rss_peak", json_object_get(object, "bytes_at_peak"));
    json_object_del(object, "bytes_at_peak");
    return object;
}

json_t *json_writer_groups(struct groups groups) {
    json_t *rows = json_array();
    for (size_t i = 0; i < groups.count; i++) {
        json_t *row = json_writer_add_row(rows, groups.items[i].name);
        json_object_set_new(row, "device", json_writer_text(groups.items[i].device));
        json_object_update_new(row, json_writer_cells(&groups.items[i].counts));
    }
    return rows;
}

json_t *json_writer_add_row(json_t *rows, const char *name) {
    json_t *row = json_object();
    json_object_set_new(row, "name", json_writer_text(name));
    json_array_append_new(rows, row);
    return row;
}
