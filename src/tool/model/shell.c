// Quotes only where needed, and escapes any byte that could steer a terminal.
#include "tool/model/shell.h"

#include "tool/model/str.h"

#include <string.h>

char *shell_quote(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, plain)])
        return str_copy(word);
    OWNED_TEXT *escaped = str_escape(word, false);
    bool printable = strcmp(escaped, word) == 0;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(printable ? "'" : "$'", out);
    for (const char *c = word; *c; c++) {
        if (printable && *c == '\'')
            fputs("'\\''", out);
        else if (printable || strchr(plain, *c) || *c == ' ')
            fputc(*c, out);
        else
            fprintf(out, "\\x%02x", (uint8_t)*c);
    }
    fputc('\'', out);
    return buffer_take(&buffer);
}

char *shell_command(const char *words, size_t size) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (const char *word = words; word < words + size; word += strlen(word) + 1) {
        OWNED_TEXT *quoted = shell_quote(word);
        fprintf(out, "%s%s", word == words ? "" : " ", quoted);
    }
    return buffer_take(&buffer);
}
