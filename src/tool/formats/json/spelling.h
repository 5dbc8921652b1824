// What a record keeps of the JSON object that it came from, so that it is written back the same.
//
// A spelling is a string with one entry for each member of the object, in the file's order:
//   - one byte, SPELLING_FIELD plus a field's index, where the struct holds all there is to write;
//   - otherwise the member as compact JSON in ASCII, and then SPELLING_END.
// The second keeps unknown keys, and values that would change in the struct, such as a null count.
// Objects that are spelled alike share one spelling, so it usually costs a record only its pointer.
#pragma once

#include "tool/model/field.h"

enum { SPELLING_END = '\n', SPELLING_FIELD = 0x80, SPELLING_MAX_FIELDS = 0x80 };

static inline const char *spelling_of(const void *record) {
    return (const char *)*(const struct spelling *const *)record;
}

static inline void spelling_set(void *record, const char *spelling) {
    *(const struct spelling **)record = (const struct spelling *)spelling;
}
