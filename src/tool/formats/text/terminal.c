// Escaping, width and colour.
#include "tool/formats/text/terminal.h"

#include "common/base/escape.h"
#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_COLUMNS = 100, MIN_COLUMNS = 40, MIN_NAME_COLUMNS = 12 };
enum overflow { CUT, WHOLE, WRAP };

struct terminal terminal_for(FILE *out) {
    struct terminal terminal = {.out = out,
                                .columns = DEFAULT_COLUMNS,
                                .is_terminal = fileno(out) >= 0 && isatty(fileno(out))};
    const char *no_colour = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    struct winsize size;
    terminal.colour =
        terminal.is_terminal && !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0);
    if (terminal.is_terminal && ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col)
        terminal.columns = max_u64(size.ws_col, MIN_COLUMNS);
    return terminal;
}

// The length in bytes of the first `columns` characters.
static size_t fitting(const char *line, size_t columns) {
    const char *end = line;
    for (uint32_t c; *end && columns; columns--)
        end += escape_decode(end, &c);
    return (size_t)(end - line);
}

static size_t columns_of(const char *line) {
    size_t columns = 0;
    for (uint32_t c; *line; columns++)
        line += escape_decode(line, &c);
    return columns;
}

size_t terminal_height(const char *text, size_t columns) {
    size_t height = 0;
    while (*text) {
        size_t length = strcspn(text, "\n");
        OWNED_TEXT *line = str_format("%.*s", (int)length, text);
        height += max_u64((columns_of(line) + columns - 1) / columns, 1);
        text += length + (text[length] != '\0');
    }
    return height;
}

static void put_styled(const struct terminal *terminal, enum style style, const char *before,
                       const char *text, size_t length, const char *after) {
    static const char *const codes[] = {
        [STYLE_HEADING] = "\033[1m",  [STYLE_FAINT] = "\033[2m",   [STYLE_ALERT] = "\033[1;31m",
        [STYLE_GREEN] = "\033[32m",   [STYLE_YELLOW] = "\033[33m", [STYLE_BLUE] = "\033[94m",
        [STYLE_MAGENTA] = "\033[35m", [STYLE_CYAN] = "\033[36m"};
    bool styled = terminal->colour && style != STYLE_PLAIN;
    fprintf(terminal->out, "%s%s%.*s%s%s", styled ? codes[style] : "", before, (int)length, text,
            after, styled ? "\033[0m" : "");
}

static void put(const struct terminal *terminal, enum style style, const char *before,
                const char *line, size_t length, const char *after) {
    put_styled(terminal, style, before, line, length, after);
    terminal_gap(terminal);
}

static void put_wrapped(const struct terminal *terminal, enum style style, const char *line) {
    for (const char *indent = ""; *line; indent = "  ") {
        size_t length = fitting(line, terminal->columns - strlen(indent));
        const char *space = line[length] ? memrchr(line, ' ', length + 1) : NULL;
        if (line[length])
            length = space && space > line ? (size_t)(space - line)
                                           : length + strcspn(line + length, " ");
        put(terminal, style, indent, line, length, "");
        line += length + strspn(line + length, " ");
    }
}

__attribute__((format(printf, 1, 0))) static char *format_escaped(const char *format,
                                                                  va_list args) {
    OWNED_TEXT *raw = NULL;
    if (vasprintf(&raw, format, args) < 0)
        memory_exhausted();
    return str_escape(raw, false);
}

__attribute__((format(printf, 4, 0))) static void print(const struct terminal *terminal,
                                                        enum style style, enum overflow overflow,
                                                        const char *format, va_list args) {
    OWNED_TEXT *line = format_escaped(format, args);
    // A file or a pipe gets whole lines, so that they can be searched.
    if (!terminal->is_terminal || overflow == WHOLE || !line[fitting(line, terminal->columns)])
        put(terminal, style, "", line, strlen(line), "");
    else if (overflow == WRAP)
        put_wrapped(terminal, style, line);
    else
        put(terminal, style, "", line, fitting(line, terminal->columns - strlen("...")), "...");
}

#define PRINT(overflow)                             \
    va_list args;                                   \
    va_start(args, format);                         \
    print(terminal, style, overflow, format, args); \
    va_end(args)

void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...) {
    PRINT(CUT);
}

void terminal_whole(const struct terminal *terminal, enum style style, const char *format, ...) {
    PRINT(WHOLE);
}

void terminal_wrap(const struct terminal *terminal, enum style style, const char *format, ...) {
    PRINT(WRAP);
}

void terminal_row(const struct terminal *terminal, enum style style, const char *name,
                  const char *format, ...) {
    va_list args;
    va_start(args, format);
    OWNED_TEXT *start = format_escaped(format, args);
    va_end(args);
    OWNED_TEXT *safe = str_escape(name, false);
    size_t length = columns_of(safe);
    size_t room = excess(terminal->columns, columns_of(start));
    if (!terminal->is_terminal || length <= room || room < MIN_NAME_COLUMNS) {
        terminal_line(terminal, style, "%s%s", start, safe);
        return;
    }
    size_t kept = room - strlen("...");
    size_t head = kept / 3;
    terminal_line(terminal, style, "%s%.*s...%s", start, (int)fitting(safe, head), safe,
                  safe + fitting(safe, length - (kept - head)));
}

void terminal_piece(const struct terminal *terminal, enum style style, const char *text) {
    OWNED_TEXT *safe = str_escape(text, false);
    if (*safe)
        put_styled(terminal, style, "", safe, strlen(safe), "");
}

void terminal_gap(const struct terminal *terminal) {
    fputc('\n', terminal->out);
}
