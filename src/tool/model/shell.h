// Writes commands that can be pasted into a shell. The caller frees each result.
#pragma once

#include <stddef.h>

// A word that a shell reads back as `word`.
char *shell_quote(const char *word);

// `size` bytes of words that each end in NUL, quoted and joined.
char *shell_command(const char *words, size_t size);
