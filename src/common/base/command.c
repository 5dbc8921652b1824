// Shortens a command line. It follows Python's own rules for where the interpreter's options end.
#include "common/base/command.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool is_python(const char *program) {
    const char *name = basename(program);
    return strncasecmp(name, "python", strlen("python")) == 0 ||
           strncasecmp(name, "pypy", strlen("pypy")) == 0;
}

static char *after(char *word) {
    return word + strlen(word) + 1;
}

// Moves a word down to `to`, and returns its end.
static char *keep(char *to, const char *word) {
    return after(memmove(to, word, strlen(word) + 1));
}

static char *keep_script(char *to, char *word, const char *end) {
    for (; word < end && word[0] == '-' && word[1]; word = after(word)) {
        if (word[1] == '-') {
            if (!word[2])
                return after(word) < end ? keep(to, after(word)) : to;
            if (strcmp(word, "--check-hash-based-pycs") == 0 && after(word) < end)
                word = after(word);
            continue;
        }
        char *letter = strpbrk(word, "cmWX"); // these take a value, joined to them or not
        if (!letter)
            continue;
        char *value = letter[1] || after(word) >= end ? letter + 1 : after(word);
        if (*letter == 'c')
            return keep(to, "-c");
        if (*letter == 'm' && value == letter + 1 && *value) {
            *--letter = '-';
            return keep(to, letter);
        }
        if (*letter == 'm')
            return *value ? keep(keep(to, "-m"), value) : to;
        word = value;
    }
    return word < end ? keep(to, word) : to;
}

size_t command_shorten(char *words, size_t size) {
    if (!size)
        return 0;
    words[size] = '\0'; // the last word may have been cut
    char *end = words + size;
    char *space = strchr(words, ' ');
    if (space && access(words, F_OK) != 0) // a server has overwritten them with a title
        *(end = space) = '\0';
    char *kept = is_python(words) ? keep_script(after(words), after(words), end) : after(words);
    size_t kept_size = min_u64((size_t)(kept - words), size);
    memset(words + kept_size, 0, size - kept_size);
    return kept_size;
}
