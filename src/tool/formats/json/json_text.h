// Converts between JSON text and jansson's values.
//
// jansson's constructors never return NULL here: running out of memory ends the tool. What is
// printed is ASCII, so that no name can steer a terminal.
#pragma once

#include "common/base/error.h"

#include <jansson.h>

// Parses the object that fills `stream`. NULL if there is none, or if it is too large for a report.
json_t *json_text_parse(FILE *stream, struct error *error);

// Prints and frees `object`. Each of its keys gets a line, as does each element of an array
// directly under it. The caller checks the stream.
void json_text_print(FILE *stream, json_t *object);

// The same on one line and without any '<', so that the text cannot close an HTML element.
void json_text_print_for_html(FILE *stream, json_t *object);
