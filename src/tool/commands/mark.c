// `tvmem mark`: begins a phase in a running program. It writes to the ledger, so the program is
// never stopped or signalled.
#include "ledger/format/phases.h"
#include "ledger/read/amend.h"
#include "tool/cli.h"
#include "tool/commands/verbs.h"
#include "tool/commands/writers.h"
#include "tool/model/str.h"

#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: tvmem mark PID|FILE NAME\n\n"
    "Begins a phase in a running program, and in each process under it that has a ledger. A\n"
    "name that was used before continues that phase. A process keeps 63 phases, and counts any\n"
    "others together. 'tvmem report' and 'tvmem check' take --phase NAME.\n\n"
    "Example:\n  tvmem mark $(pgrep -o -f serve.py) serve\n";

_Static_assert(LEDGER_PHASES == 63 + 1, "the help says how many");

static void check_name(const char *name) {
    if (!*name || !str_is_utf8(name) || strlen(name) >= LEDGER_PHASE_NAME_BYTES)
        cli_fail("the name '%s' is not valid: expected 1 to %d bytes of UTF-8", name,
                 LEDGER_PHASE_NAME_BYTES - 1);
    if (strcmp(name, LEDGER_LAST_PHASE) == 0)
        cli_fail("the name '%s' is kept for the phases that have no room", name);
}

static struct writers find_writers(struct region *region, const char *argument) {
    pid_t pid;
    if (writers_parse_pid(argument, &pid))
        return writers_under(region, pid);
    struct writers writers = {0};
    *LIST_ADD(region, &writers) =
        (struct writer){.pid = writers_of_file(argument), .path = argument};
    if (!writers.items[0].pid)
        cli_fail("'%s' is %s; %s", argument,
                 access(argument, F_OK) == 0 ? "no ledger of a running process"
                                             : "no process id or file",
                 writers_list());
    return writers;
}

// A worker that has ended meanwhile needs no mark.
static bool mark(const struct writer *writer, const char *name, bool is_worker) {
    struct error error;
    bool is_pooled;
    if (!amend_send_mark(writer->path, name, os_memory(writer->pid), &is_pooled, &error)) {
        if (is_worker && !writers_of_file(writer->path))
            return true;
        cli_say("cannot mark process %d: %s", writer->pid, error.text);
        return false;
    }
    if (is_pooled)
        cli_say("process %d has %d phases already, so '%s' counts in '" LEDGER_LAST_PHASE "'",
                writer->pid, LEDGER_PHASES - 1, name);
    else
        terminal_whole(&(struct terminal){.out = stdout}, STYLE_PLAIN,
                       "process %d is now in the phase '%s'", writer->pid, name);
    return true;
}

int mark_main(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    cli_option(argc, argv, "+", options, help);
    if (argc - optind != 2)
        cli_fail("mark needs a process id and a name, as in 'tvmem mark 1234 serve'");
    const char *name = argv[optind + 1];
    check_name(name);
    OWNED_REGION region = {0};
    struct writers writers = find_writers(&region, argv[optind]);
    bool marked_all = true;
    for (size_t i = 0; i < writers.count; i++)
        marked_all &= mark(&writers.items[i], name, i > 0);
    cli_flush(stdout, "standard output");
    return marked_all ? STATUS_OK : STATUS_ERROR;
}
