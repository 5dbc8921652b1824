// A report in memory is the JSON document that docs/formats.md describes, whether it came from a
// ledger or from a JSON file. These helpers read and build it. A missing or null value reads as
// zero, NULL or false. Running out of memory ends the tool with a message and status 2.
#pragma once

#include "base/error.h"

#include <jansson.h>

enum { REPORT_SCHEMA = 1 };

// Makes jansson's allocation failures fatal too, so that no caller has to check for them.
void model_start(void);

void *model_alloc(size_t count, size_t size); // zeroed
char *model_format(const char *format, ...) PRINTF(1);
_Noreturn void model_out_of_memory(void);

uint64_t number(const json_t *object, const char *key);
double real(const json_t *object, const char *key);
const char *text(const json_t *object, const char *key);
const char *text_or(const json_t *object, const char *key, const char *fallback);
bool flag(const json_t *object, const char *key);
bool text_is(const json_t *object, const char *key, const char *value);

// Did a hook attach through which tensors pass? If not, the report's zeros mean nothing.
bool report_sees_data(const json_t *report);

// All of `raw` through escape_text. The caller frees it.
char *model_escaped(const char *raw, bool keep_controls);

// Any bytes: those that are not UTF-8 become \xNN. NULL becomes null.
json_t *model_text(const char *value);

void set_number(json_t *object, const char *key, uint64_t value);
void add_number(json_t *object, const char *key, uint64_t value);
void set_text(json_t *object, const char *key, const char *value);
void set_flag(json_t *object, const char *key, bool value);

// The array or object under `key`, added empty if it is missing.
json_t *child_array(json_t *object, const char *key);
json_t *child_object(json_t *object, const char *key);

// A new array of the same objects, by falling `key` and then `tie_key`. Stable.
json_t *model_sorted(const json_t *array, const char *key, const char *tie_key);

// A new array of an object's values, in the order of insertion.
json_t *model_values(json_t *object);

// Runs its body with `item` at each element of a JSON array, and `item_index` at its index.
// `break` only ends the current element.
#define EACH(item, array)                                                                \
    for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++) \
        for (json_t * (item) = json_array_get(array, item##_index); item; (item) = NULL)

static inline void model_release(json_t **value) {
    json_decref(*value);
}
void model_free_text(char **value);
#define OWNED_JSON CLEANUP(model_release) json_t
#define OWNED_TEXT CLEANUP(model_free_text) char

// Collects printed text. Print to `stream`; buffer_take returns the text, for the caller to free.
struct buffer {
    FILE *stream;
    char *data;
    size_t size;
};
FILE *buffer_open(struct buffer *buffer);
char *buffer_take(struct buffer *buffer);
