// A record is written as its spelling says, or, if it has none, with every field of the schema.
#include "tool/formats/json/json_writer.h"

#include "common/base/debug.h"
#include "tool/formats/json/spelling.h"
#include "tool/model/schema.h"

#include <string.h>

enum { MAX_EXTRAS = 8 };

struct extras {
    const struct json_extra *items;
    size_t count;
    bool written[MAX_EXTRAS];
};

static void write_record(struct json_out *out, const struct record_type *type, const void *record,
                         struct extras *extras);

void json_writer_texts(struct json_out *out, const struct texts *texts) {
    json_out_open(out, '[');
    for (size_t i = 0; i < texts->count; i++)
        json_out_text(out, texts->items[i]);
    json_out_close(out, ']');
}

static void write_integers(struct json_out *out, const struct list *list) {
    json_out_open(out, '[');
    for (size_t i = 0; i < list->count; i++)
        json_out_integer(out, ((const int64_t *)list->items)[i]);
    json_out_close(out, ']');
}

static void write_records(struct json_out *out, const struct field *field, const void *record) {
    json_out_open(out, '[');
    for (size_t i = 0; i < field_record_count(field, record); i++)
        write_record(out, field->record, field_record_at(field, record, i), &(struct extras){0});
    json_out_close(out, ']');
}

static bool is_null(const struct field *field, const void *member) {
    if (field->type == FIELD_MAYBE_COUNT)
        return !((const struct maybe_count *)member)->known;
    if (field->type == FIELD_INTEGERS)
        return !((const struct list *)member)->items;
    return field->zero == FIELD_ZERO_NULL && field_is_zero(field, member);
}

static void write_field(struct json_out *out, const struct field *field, const void *record) {
    const void *member = field_member(field, record);
    json_out_key(out, field->key);
    if (is_null(field, member)) {
        json_out_null(out);
        return;
    }
    switch (field->type) {
    case FIELD_COUNT:
        json_out_count(out, *(const uint64_t *)member);
        break;
    case FIELD_MAYBE_COUNT:
        json_out_count(out, ((const struct maybe_count *)member)->value);
        break;
    case FIELD_CHANGE:
        json_out_integer(out, *(const int64_t *)member);
        break;
    case FIELD_REAL:
        json_out_real(out, *(const double *)member);
        break;
    case FIELD_TEXT:
        json_out_text(out, *(const char *const *)member);
        break;
    case FIELD_FLAG:
        json_out_flag(out, *(const bool *)member);
        break;
    case FIELD_RECORD:
        write_record(out, field->record, member, &(struct extras){0});
        break;
    case FIELD_RECORDS:
    case FIELD_SHARED_RECORDS:
        write_records(out, field, record);
        break;
    case FIELD_TEXTS:
        json_writer_texts(out, member);
        break;
    case FIELD_INTEGERS:
        write_integers(out, member);
        break;
    }
}

static void write_extra(struct json_out *out, struct extras *extras, size_t index) {
    const struct json_extra *extra = &extras->items[index];
    extra->write(json_out_key(out, extra->key), extra->context);
    extras->written[index] = true;
}

// Writes the extra with this key, if there is one. The key ends at a NUL or a quotation mark.
static bool replace_member(struct json_out *out, struct extras *extras, const char *key) {
    for (size_t i = 0; i < extras->count; i++) {
        size_t length = strlen(extras->items[i].key);
        if (strcspn(key, "\"") == length && strncmp(key, extras->items[i].key, length) == 0) {
            write_extra(out, extras, i);
            return true;
        }
    }
    return false;
}

static void write_by_schema(struct json_out *out, const struct record_type *type,
                            const void *record, struct extras *extras) {
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        if (field->zero == FIELD_ZERO_OMITTED && field_is_zero(field, field_member(field, record)))
            continue;
        if (!replace_member(out, extras, field->key))
            write_field(out, field, record);
    }
}

static void write_as_spelled(struct json_out *out, const struct record_type *type,
                             const void *record, struct extras *extras) {
    for (const char *entry = spelling_of(record); *entry; entry++) {
        if ((uint8_t)*entry >= SPELLING_FIELD) {
            const struct field *field = &type->fields[(uint8_t)*entry - SPELLING_FIELD];
            if (!replace_member(out, extras, field->key))
                write_field(out, field, record);
        } else {
            const char *end = strchr(entry, SPELLING_END);
            if (!replace_member(out, extras, entry + strlen("\"")))
                json_out_verbatim(out, entry, end - entry);
            entry = end;
        }
    }
}

static void write_record(struct json_out *out, const struct record_type *type, const void *record,
                         struct extras *extras) {
    json_out_open(out, '{');
    if (spelling_of(record))
        write_as_spelled(out, type, record, extras);
    else
        write_by_schema(out, type, record, extras);
    for (size_t i = 0; i < extras->count; i++)
        if (!extras->written[i])
            write_extra(out, extras, i);
    json_out_close(out, '}');
}

void json_writer_report(struct json_out *out, const struct report *report,
                        const struct json_extra *extras, size_t extra_count) {
    DEBUG_ASSERT(extra_count <= MAX_EXTRAS);
    write_record(out, &schema_report, report,
                 &(struct extras){.items = extras, .count = extra_count});
}

void json_writer_counts(struct json_out *out, const struct counts *counts) {
    write_by_schema(out, &schema_counts, counts, &(struct extras){0});
}

void json_writer_host_counts(struct json_out *out, const struct counts *counts) {
    json_out_count(json_out_key(out, "allocations"), counts->allocations);
    json_out_count(json_out_key(out, "bytes_at_rss_peak"), counts->bytes_at_peak);
    json_out_count(json_out_key(out, "live_bytes"), counts->live_bytes);
    json_out_count(json_out_key(out, "largest_bytes"), counts->largest_bytes);
}

void json_writer_maybe(struct json_out *out, struct maybe_count count) {
    if (count.known)
        json_out_count(out, count.value);
    else
        json_out_null(out);
}

void json_writer_groups(struct json_out *out, const struct groups *groups) {
    json_out_open(out, '[');
    for (size_t i = 0; i < groups->count; i++) {
        json_out_open(out, '{');
        json_out_text(json_out_key(out, "name"), groups->items[i].name);
        json_out_text(json_out_key(out, "device"), groups->items[i].device);
        json_writer_counts(out, &groups->items[i].counts);
        json_writer_maybe(json_out_key(out, "blocks_at_peak"), groups->items[i].blocks_at_peak);
        json_out_close(out, '}');
    }
    json_out_close(out, ']');
}
