// Describes a struct member by member, so that one piece of code can read, write, check, merge or
// tabulate any of the report's structs. Such a struct is a "record".
#pragma once

#include "tool/model/report.h"

// Each with the C type of its member.
enum field_type {
    FIELD_COUNT,          // uint64_t
    FIELD_MAYBE_COUNT,    // struct maybe_count
    FIELD_CHANGE,         // int64_t
    FIELD_REAL,           // double
    FIELD_TEXT,           // const char *
    FIELD_FLAG,           // bool
    FIELD_RECORD,         // a record
    FIELD_RECORDS,        // a list of records
    FIELD_SHARED_RECORDS, // a list of pointers to records, of which equal ones are one object
    FIELD_TEXTS,          // struct texts
    FIELD_INTEGERS,       // a list of int64_t, unknown while its `items` is NULL
};

// In a JSON file an optional key may be null or absent, which leaves its member zero.
enum field_rule { FIELD_REQUIRED, FIELD_OPTIONAL };

// How a count of 0, a false flag or a record that is all zero is written.
enum field_zero { FIELD_ZERO_SHOWN, FIELD_ZERO_NULL, FIELD_ZERO_OMITTED };

// How field_merge combines two values of a count.
enum field_merge { FIELD_UNMERGED, FIELD_SUM, FIELD_MAX };

struct field {
    const char *key;
    size_t offset;
    const struct record_type *record; // for the types that hold records
    enum field_type type;
    enum field_rule rule;
    enum field_zero zero;

    // The rest is for counts.
    enum field_merge merge;

    // The offsets of its counter in struct ledger_site and struct ledger_phase_site; 0 for none.
    unsigned site_counter, phase_counter;

    unsigned column;        // its place in tables, from 1; 0 if they leave it out
    const char *label;      // of that column
    const char *diff_label; // of a size's row in the totals of `tvmem diff`; NULL for none
};

struct record_type {
    const struct field *fields; // in the order in which they are written
    size_t field_count;
    size_t size;
};

// The field's member in `record`. As with strchr, the result is as writable as the argument.
static inline void *field_member(const struct field *field, const void *record) {
    return (char *)record + field->offset;
}

// The records that a field holds, whichever of the three ways it holds them. Other fields have 0.
size_t field_record_count(const struct field *field, const void *record);
void *field_record_at(const struct field *field, const void *record, size_t index);

// For a count. A plain uint64_t is always known, and is left alone when set to unknown.
struct maybe_count field_count(const struct field *field, const void *record);
void field_set_count(const struct field *field, void *record, struct maybe_count count);

// Is the count a size? The key of every size, and of nothing else, has "bytes" in it.
bool field_is_size(const struct field *field);

// The field with this `column`, or NULL. Columns have no gaps.
const struct field *field_in_column(const struct record_type *type, unsigned column);

// Combines each count of `from` with that of `into`, as its field says. Sums stop at INT64_MAX. A
// count is unknown only if both are, so a zeroed record can start a sum.
void field_merge(const struct record_type *type, void *into, const void *from);

// Copies the counts whose keys both types have.
void field_copy_counts(const struct record_type *to_type, void *to,
                       const struct record_type *from_type, const void *from);

// Lowers every count above INT64_MAX to that, at any depth. Shared records are left alone.
void field_cap_counts(const struct record_type *type, void *record);

// For a count, a flag or a single record. `member` is from field_member.
bool field_is_zero(const struct field *field, const void *member);

// Does the record keep the promises at the top of report.h, at every depth? For assertions.
bool field_all_valid(const struct record_type *type, const void *record);
