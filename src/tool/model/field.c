// Walks over records by their descriptions.
#include "tool/model/field.h"

#include "common/base/debug.h"
#include "tool/model/str.h"

#include <string.h>

size_t field_record_count(const struct field *field, const void *record) {
    if (field->type == FIELD_RECORDS || field->type == FIELD_SHARED_RECORDS)
        return ((const struct list *)field_member(field, record))->count;
    return field->type == FIELD_RECORD;
}

void *field_record_at(const struct field *field, const void *record, size_t index) {
    DEBUG_ASSERT(index < field_record_count(field, record));
    void *member = field_member(field, record);
    if (field->type == FIELD_RECORD)
        return member;
    void *items = ((const struct list *)member)->items;
    if (field->type == FIELD_SHARED_RECORDS)
        return ((void **)items)[index];
    return (char *)items + index * field->record->size;
}

// NULL if the field is no count.
static uint64_t *count_in(const struct field *field, const void *record) {
    if (field->type == FIELD_MAYBE_COUNT)
        return &((struct maybe_count *)field_member(field, record))->value;
    return field->type == FIELD_COUNT ? field_member(field, record) : NULL;
}

struct maybe_count field_count(const struct field *field, const void *record) {
    if (field->type == FIELD_MAYBE_COUNT)
        return *(const struct maybe_count *)field_member(field, record);
    DEBUG_ASSERT(field->type == FIELD_COUNT);
    return report_known(*(const uint64_t *)field_member(field, record));
}

void field_set_count(const struct field *field, void *record, struct maybe_count count) {
    if (field->type == FIELD_MAYBE_COUNT)
        *(struct maybe_count *)field_member(field, record) = count;
    else if (count.known)
        *(uint64_t *)field_member(field, record) = count.value;
}

bool field_is_size(const struct field *field) {
    return strstr(field->key, "bytes") != NULL;
}

const struct field *field_in_column(const struct record_type *type, unsigned column) {
    for (size_t i = 0; i < type->field_count; i++)
        if (type->fields[i].column == column)
            return &type->fields[i];
    return NULL;
}

void field_merge(const struct record_type *type, void *into, const void *from) {
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        if (field->merge == FIELD_UNMERGED)
            continue;
        struct maybe_count a = field_count(field, into);
        struct maybe_count b = field_count(field, from);
        uint64_t value = field->merge == FIELD_SUM ? report_capped_sum(a.value, b.value)
                                                   : max_u64(a.value, b.value);
        field_set_count(field, into, (struct maybe_count){a.known || b.known, value});
    }
}

void field_copy_counts(const struct record_type *to_type, void *to,
                       const struct record_type *from_type, const void *from) {
    for (size_t i = 0; i < to_type->field_count; i++)
        for (size_t j = 0; j < from_type->field_count; j++)
            if (strcmp(to_type->fields[i].key, from_type->fields[j].key) == 0)
                field_set_count(&to_type->fields[i], to, field_count(&from_type->fields[j], from));
}

void field_cap_counts(const struct record_type *type, void *record) {
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        uint64_t *count = count_in(field, record);
        if (count)
            *count = min_u64(*count, INT64_MAX);
        if (field->type == FIELD_SHARED_RECORDS)
            continue;
        for (size_t j = 0; j < field_record_count(field, record); j++)
            field_cap_counts(field->record, field_record_at(field, record, j));
    }
}

bool field_is_zero(const struct field *field, const void *member) {
    if (field->type == FIELD_RECORD) {
        const char *bytes = member;
        return !bytes[0] && memcmp(bytes, bytes + 1, field->record->size - 1) == 0;
    }
    DEBUG_ASSERT(field->type == FIELD_COUNT || field->type == FIELD_FLAG);
    return field->type == FIELD_FLAG ? !*(const bool *)member : !*(const uint64_t *)member;
}

static bool is_valid(const struct field *field, const void *record) {
    if (field->zero == FIELD_ZERO_NULL && field_is_zero(field, field_member(field, record)))
        return true;
    const uint64_t *count = count_in(field, record);
    if (count)
        return *count <= INT64_MAX;
    if (field->type == FIELD_TEXT) {
        const char *text = *(const char **)field_member(field, record);
        return text ? str_is_utf8(text) : field->rule != FIELD_REQUIRED;
    }
    if (field->type == FIELD_TEXTS) {
        const struct texts *texts = field_member(field, record);
        for (size_t i = 0; i < texts->count; i++)
            if (!texts->items[i] || !str_is_utf8(texts->items[i]))
                return false;
    }
    for (size_t i = 0; i < field_record_count(field, record); i++)
        if (!field_all_valid(field->record, field_record_at(field, record, i)))
            return false;
    return true;
}

bool field_all_valid(const struct record_type *type, const void *record) {
    for (size_t i = 0; i < type->field_count; i++)
        if (!is_valid(&type->fields[i], record))
            return false;
    return true;
}
