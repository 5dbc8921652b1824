// Prints for a terminal. Every line passes through here, so no text from the program can steer it.
#pragma once

#include "common/base/base.h"

#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_ALERT,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_BLUE,
    STYLE_MAGENTA,
    STYLE_CYAN
};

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

// One line that ends in a name. A name that does not fit loses its middle, since its end is what
// tells it from its neighbours.
void terminal_row(const struct terminal *terminal, enum style style, const char *name,
                  const char *format, ...) PRINTF(4);

// A piece of a line in several styles, which the caller keeps within the width.
void terminal_piece(const struct terminal *terminal, enum style style, const char *text);

// Ends the line of pieces, or else leaves a blank one.
void terminal_gap(const struct terminal *terminal);
