// Makes text from the profiled program safe to show.
#pragma once

#include "common/base/base.h"

// The length of the well-formed UTF-8 character at `text`, or 0 if there is none.
size_t escape_decode(const char *text, uint32_t *code_point);

// Copies `text`, writing as \xNN every byte that is not UTF-8 and, unless `keep_controls`, every
// byte of a character that could steer a terminal. Cuts at a character when `out` is full; four
// bytes per input byte, plus one, always suffice.
void escape_text(char *out, size_t size, const char *text, bool keep_controls);
