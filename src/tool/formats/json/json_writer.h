// Writes the report's structs as JSON.
#pragma once

#include "tool/analysis/views/groups.h"
#include "tool/formats/json/json_out.h"

// A top-level member that a format supplies. It takes the place of the report's member with the
// same key, or else comes last.
struct json_extra {
    const char *key;
    void (*write)(struct json_out *out, void *context); // writes the value
    void *context;
};

void json_writer_report(struct json_out *out, const struct report *report,
                        const struct json_extra *extras, size_t extra_count);

// Adds the counts to the object that is open.
void json_writer_counts(struct json_out *out, const struct counts *counts);

// The same for the host's memory, whose peak is the peak RSS.
void json_writer_host_counts(struct json_out *out, const struct counts *counts);

// null if it is unknown.
void json_writer_maybe(struct json_out *out, struct maybe_count count);

void json_writer_texts(struct json_out *out, const struct texts *texts);
void json_writer_groups(struct json_out *out, const struct groups *groups);
