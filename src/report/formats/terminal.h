// Prints for a terminal. Every line passes through here, so no text from the program can steer it.
#pragma once

#include "base/base.h"

#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_ALERT };

struct terminal {
    FILE *out;
    bool colour;
    bool is_terminal; // only there are long lines cut
    size_t columns;
};

// Colour needs a terminal, and NO_COLOR unset or empty.
struct terminal terminal_for(FILE *out);

// One line, cut to the terminal's width.
void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...)
    PRINTF(3);

// One line that is never cut, such as a command to paste.
void terminal_whole(const struct terminal *terminal, enum style style, const char *format, ...)
    PRINTF(3);

// A sentence, wrapped at spaces to the terminal's width.
void terminal_wrap(const struct terminal *terminal, enum style style, const char *format, ...)
    PRINTF(3);

void terminal_gap(const struct terminal *terminal);
