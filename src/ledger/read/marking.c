// The writer has the file mapped, and sees each write at once. So the bytes that it looks at first
// are written last.
#include "ledger/read/marking.h"

#include "ledger/read/editing.h"
#include "ledger/read/phase_list.h"

#include <stdio.h>
#include <string.h>

// The index of a place in which no mark waits; `mark_count` if there is none.
static size_t free_place(const struct ledger_contents *ledger) {
    size_t index = 0;
    while (index < ledger->mark_count && ledger->marks[index].is_waiting)
        index++;
    return index;
}

bool marking_send(const char *path, const char *name, struct os_memory memory, bool *is_pooled,
                  struct error *error) {
    OWNED_EDITING file = {0};
    if (!editing_open(&file, path, 0, error))
        return false;
    const struct ledger_contents *ledger = file.ledger;
    if (!ledger->mark_count)
        return error_set(error, "it runs under an older tvmem, which has no phases");
    if (ledger->has_novelties)
        return error_set(error, "it runs under a newer tvmem; use that one's tool");
    size_t place = free_place(ledger);
    if (place == ledger->mark_count)
        return error_set(error, "it has not used TVM since its last %zu marks", place);
    struct phase_list phases = phase_list_of(ledger);
    *is_pooled = strcmp(phase_list_enter(&phases, name), name) != 0;

    struct ledger_mark mark = {.time = excess(os_now_exact(), ledger->header.start_time),
                               .rss = memory.rss,
                               .kernel_peak = memory.peak_rss};
    snprintf(mark.name, sizeof mark.name, "%s", name);
    size_t at = editing_offset_of(&file, RECORD_MARK, place);
    return editing_write(&file, at, &mark, sizeof mark, error) &&
           editing_set_word(&file, at + offsetof(struct ledger_mark, is_waiting), 1, error) &&
           editing_set_word(&file, offsetof(struct ledger_header, has_marks), 1, error);
}
