// Takes a JSON document from a stream piece by piece, so that it is never in memory whole. This
// module steps through the outer object and the lists directly in it; jansson parses each piece.
//
// After an error every call fails, and json_in_close says why. One may be open at a time.
#pragma once

#include "common/base/error.h"

#include <jansson.h>

struct json_in;

// Starts inside the outer object. NULL if the stream does not begin with one, or is too large.
struct json_in *json_in_open(FILE *stream, struct error *error);

// The outer object's next key, which lasts until the next one. NULL at the end.
const char *json_in_next_key(struct json_in *in);

// Steps into the value if it is a list.
bool json_in_enter_list(struct json_in *in);

// Does the list have another element? If not, steps out of it.
bool json_in_next_element(struct json_in *in);

// The value after a key, or the list's next element. It lasts until the next call. NULL on error.
const json_t *json_in_value(struct json_in *in);

// Was the document well formed, with nothing after it?
bool json_in_close(struct json_in *in, struct error *error);
