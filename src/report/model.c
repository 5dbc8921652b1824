// Accessors over jansson.
#include "report/model.h"

#include "base/escape.h"

#include <stdlib.h>
#include <string.h>

void model_out_of_memory(void) {
    fputs("tvmem: out of memory\n", stderr);
    exit(2);
}

static void *checked_malloc(size_t size) {
    void *memory = malloc(size);
    if (!memory)
        model_out_of_memory();
    return memory;
}

void model_start(void) {
    json_set_alloc_funcs(checked_malloc, free);
}

void *model_alloc(size_t count, size_t size) {
    void *memory = calloc(count + !count, size);
    if (!memory)
        model_out_of_memory();
    return memory;
}

char *model_format(const char *format, ...) {
    va_list args;
    char *formatted;
    va_start(args, format);
    int length = vasprintf(&formatted, format, args);
    va_end(args);
    if (length < 0)
        model_out_of_memory();
    return formatted;
}

void model_free_text(char **value) {
    free(*value);
}

uint64_t number(const json_t *object, const char *key) {
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

double real(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

const char *text_or(const json_t *object, const char *key, const char *fallback) {
    const char *value = text(object, key);
    return value ? value : fallback;
}

bool flag(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

bool text_is(const json_t *object, const char *key, const char *value) {
    return strcmp(text_or(object, key, ""), value) == 0;
}

bool report_sees_data(const json_t *report) {
    const json_t *hooks = json_object_get(report, "hooks");
    EACH(hook, hooks) {
        const char *name = json_string_value(hook);
        if (strcmp(name, "data-space") == 0 || strcmp(name, "c-api") == 0)
            return true;
    }
    return false;
}

char *model_escaped(const char *raw, bool keep_controls) {
    size_t size = 4 * strlen(raw) + 1;
    char *escaped = model_alloc(size, 1);
    escape_text(escaped, size, raw, keep_controls);
    return escaped;
}

json_t *model_text(const char *value) {
    json_t *string = value ? json_string(value) : json_null();
    if (string || !value)
        return string;
    OWNED_TEXT *valid = model_escaped(value, true);
    return json_string(valid);
}

void set_number(json_t *object, const char *key, uint64_t value) {
    json_object_set_new(object, key, json_integer((json_int_t)min_u64(value, INT64_MAX)));
}

void add_number(json_t *object, const char *key, uint64_t value) {
    set_number(object, key, number(object, key) + min_u64(value, INT64_MAX));
}

void set_text(json_t *object, const char *key, const char *value) {
    json_object_set_new(object, key, model_text(value));
}

void set_flag(json_t *object, const char *key, bool value) {
    json_object_set_new(object, key, json_boolean(value));
}

static json_t *child(json_t *object, const char *key, json_t *(*create)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, create());
    return json_object_get(object, key);
}

json_t *child_array(json_t *object, const char *key) {
    return child(object, key, json_array);
}

json_t *child_object(json_t *object, const char *key) {
    return child(object, key, json_object);
}

struct ranked {
    uint64_t keys[3];
    json_t *item;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    for (size_t i = 0; i < COUNT_OF(a->keys); i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] > b->keys[i] ? -1 : 1;
    return 0;
}

json_t *model_sorted(const json_t *array, const char *key, const char *tie_key) {
    size_t count = json_array_size(array);
    struct ranked *ranks = model_alloc(count, sizeof *ranks);
    EACH(item, array) {
        ranks[item_index] =
            (struct ranked){{number(item, key), number(item, tie_key), count - item_index}, item};
    }
    qsort(ranks, count, sizeof *ranks, compare_ranked);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, ranks[i].item);
    free(ranks);
    return sorted;
}

json_t *model_values(json_t *object) {
    json_t *values = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append(values, json_object_iter_value(at));
    return values;
}

FILE *buffer_open(struct buffer *buffer) {
    buffer->stream = open_memstream(&buffer->data, &buffer->size);
    if (!buffer->stream)
        model_out_of_memory();
    return buffer->stream;
}

char *buffer_take(struct buffer *buffer) {
    bool failed = ferror(buffer->stream);
    if (fclose(buffer->stream) != 0 || failed)
        model_out_of_memory();
    return buffer->data;
}
