// What the verbs share: errors, argument parsing, loading and output files.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

#include <getopt.h>

enum { STATUS_OK = 0, STATUS_EXCEEDED = 1, STATUS_ERROR = 2 };

// How the user called this program, for commands to paste.
extern const char *cli_program;

// A line on standard error, with any control characters escaped.
void cli_say(const char *format, ...) PRINTF(1);
_Noreturn void cli_fail(const char *format, ...) PRINTF(1);

// getopt_long that handles --help and every mistake itself. `letters` starts with '+' where the
// options end at a command. The table must map "help" to 'h'.
int cli_option(int argc, char **argv, const char *letters, const struct option *options,
               const char *help);

// These return the option's value, or fail with the valid ones.
unsigned cli_number(const char *option, const char *value, unsigned min, unsigned max);
uint64_t cli_size(const char *option, const char *value);
size_t cli_choice(const char *option, const char *value, const char *const *choices, size_t count);

// Such as "a, b or c". The caller frees it.
char *cli_list_choices(const char *const *choices, size_t count);

// Applies --sysroot, or fails.
void cli_sysroot(const char *directory);

// Loads a ledger or a JSON report, or fails.
struct report *cli_load(const char *path);

// Fails if anything written to `out` was lost.
void cli_flush(FILE *out, const char *name);

// The last lines of a run: the ledger's path, and what to run next.
void cli_suggest(const struct terminal *terminal, const char *ledger_path);

// What `--phase NAME` does to the reports that a verb has loaded.

// Fails, with the phases that the report and its run have.
_Noreturn void phase_option_fail(const struct report *report, const char *path, const char *name);

// Returns the report of that phase, which then owns `whole`; or NULL if the process did not have
// it.
struct report *phase_option_narrow(struct report *whole, const char *name);

// For a gate, which judges the run: it is enough that any of the run's processes had the phase.
struct report *phase_option_narrow_run(struct report *whole, const char *path, const char *name);
