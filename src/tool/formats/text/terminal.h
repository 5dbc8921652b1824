// Prints for a terminal. Every line passes through here, which escapes control characters.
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
    bool is_terminal; // long lines are cut or wrapped only on a terminal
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

// One line that ends in a name. A name that does not fit loses its middle, because similar names
// differ at the end.
void terminal_row(const struct terminal *terminal, enum style style, const char *name,
                  const char *format, ...) PRINTF(4);

// Part of a line, with no newline. The caller keeps the line within the width.
void terminal_piece(const struct terminal *terminal, enum style style, const char *text);

// How many lines a text without colours takes on a screen of that width.
size_t terminal_height(const char *text, size_t columns);

// Prints a newline: it ends a line of pieces, or makes a blank line.
void terminal_gap(const struct terminal *terminal);
