// Writes commands that can be pasted into a shell. The caller frees each result.
#pragma once

#include <stddef.h>

// A word that a shell reads back as `word`.
char *shell_quote(const char *word);

// Quotes and joins `words`, which is `size` bytes of NUL-terminated strings.
char *shell_command(const char *words, size_t size);
