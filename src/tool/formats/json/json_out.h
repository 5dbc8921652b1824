// Writes JSON as it goes, in ASCII so that no name can steer a terminal. It places the commas and
// the white space; the caller gives brackets, keys and values in order, and checks the stream.
#pragma once

#include "common/base/base.h"

#include <stdio.h>

enum json_layout {
    JSON_OUT_LINES, // a line for each top-level key, and for each element of a top-level list
    JSON_OUT_HTML,  // no white space, and no '<', so that nothing in it can end an HTML element
};

// Set the first two members and leave the rest zero.
struct json_out {
    FILE *stream;
    enum json_layout layout;
    unsigned depth;
    bool in_top_list, after_key, after_item;
};

// How jansson must dump what json_out_verbatim is to get.
#define JSON_OUT_FLAGS \
    (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

void json_out_open(struct json_out *out, char bracket);
void json_out_close(struct json_out *out, char bracket);

// Returns `out`, as in json_out_count(json_out_key(out, "runs"), runs).
struct json_out *json_out_key(struct json_out *out, const char *key);

void json_out_null(struct json_out *out);
void json_out_flag(struct json_out *out, bool value);
void json_out_integer(struct json_out *out, int64_t value);
void json_out_count(struct json_out *out, uint64_t value); // capped at INT64_MAX
void json_out_real(struct json_out *out, double value);    // null unless finite

// Any bytes: those that are not UTF-8 become \xNN. NULL becomes null.
void json_out_text(struct json_out *out, const char *text);

// A value, or a key and its value, that jansson has dumped.
void json_out_verbatim(struct json_out *out, const char *json, size_t size);
