// Many ledgers are named by a wildcard. If that would match other files too, only the largest are.
#include "tool/commands/next_command.h"

#include "tool/cli.h"
#include "tool/model/shell.h"
#include "tool/model/str.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NAMED = 3 };

// A relative path must not look like an option.
static const char *relative_to(const char *directory, const char *path) {
    size_t length = directory ? strlen(directory) : 0;
    bool is_below = length && strncmp(path, directory, length) == 0 && path[length] == '/';
    return is_below && path[length + 1] != '-' ? path + length + 1 : path;
}

static bool matches_exactly(const char *pattern, size_t count) {
    glob_t found = {0};
    bool matches = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 && found.gl_pathc == count;
    globfree(&found);
    return matches;
}

// Such as "model*.ledger", or NULL if that matches any other file.
static char *wildcard_for(const struct texts *paths) {
    const char *first = paths->items[0];
    const char *dot = strrchr(first, '.');
    const char *extension = dot && strcmp(dot, ".ledger") == 0 ? dot : "";
    size_t common = strlen(first) - strlen(extension);
    for (size_t i = 1; i < paths->count; i++)
        while (strncmp(first, paths->items[i], common) != 0)
            common--;
    OWNED_TEXT *start = str_format("%.*s", (int)common, first);
    OWNED_TEXT *pattern = str_format("%s*%s", start, extension);
    if (!common || !matches_exactly(pattern, paths->count))
        return NULL;
    OWNED_TEXT *quoted = shell_quote(start);
    return str_format("%s*%s", quoted, extension);
}

char *next_command_for(const struct texts *ledgers) {
    OWNED_REGION region = {0};
    OWNED_TEXT *directory = getcwd(NULL, 0);
    struct texts paths = {0};
    for (size_t i = 0; i < ledgers->count; i++)
        *LIST_ADD(&region, &paths) = relative_to(directory, ledgers->items[i]);
    OWNED_TEXT *program = shell_quote(cli_program);
    OWNED_TEXT *wildcard = paths.count > MAX_NAMED ? wildcard_for(&paths) : NULL;
    if (wildcard)
        return str_format("%s report %s", program, wildcard);
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s report", program);
    for (size_t i = 0; i < paths.count && i < MAX_NAMED; i++) {
        OWNED_TEXT *quoted = shell_quote(paths.items[i]);
        fprintf(out, " %s", quoted);
    }
    return buffer_take(&buffer);
}
