// Writes commands that can be pasted into a shell. The caller frees each result.
#pragma once

// A word that a shell reads back as `word`.
char *shell_quote(const char *word);

// The words up to a NULL, quoted and joined.
char *shell_command(char *const *words);
