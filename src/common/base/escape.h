// Makes text from the profiled program safe to show.
#pragma once

#include "common/base/base.h"

// The length of the well-formed UTF-8 character at `text`, or 0 if there is none.
size_t escape_decode(const char *text, uint32_t *code_point);

// Copies `text`, writing \xNN for every byte that is not valid UTF-8. Unless `keep_controls` is
// set, it does the same for characters that could control a terminal. If `out` fills up, the text
// is cut between characters. Four bytes per input byte, plus one, are always enough.
void escape_text(char *out, size_t size, const char *text, bool keep_controls);
