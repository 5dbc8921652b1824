// The rule for a name that has no room is the writer's, in preload/stats/internal/phase_table.c.
#include "ledger/read/phase_list.h"

#include <string.h>

// NULL if there is none.
static const char *find(const struct phase_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return list->names[i];
    return NULL;
}

const char *phase_list_enter(struct phase_list *list, const char *name) {
    if (!find(list, name) && list->count >= LEDGER_PHASES - 1)
        name = LEDGER_LAST_PHASE;
    if (!find(list, name) && list->count < LEDGER_PHASES)
        list->names[list->count++] = name;
    return find(list, name) ? find(list, name) : list->names[list->count - 1];
}

static void add_waiting(struct phase_list *list, const struct ledger_mark *mark) {
    size_t place = list->waiting_count++;
    for (; place && list->waiting[place - 1].mark->time > mark->time; place--)
        list->waiting[place] = list->waiting[place - 1];
    list->waiting[place].mark = mark;
}

struct phase_list phase_list_of(const struct ledger_contents *ledger) {
    struct phase_list list = {0};
    for (size_t i = 0; i < ledger->phase_count; i++)
        if (ledger->phases[i].visits && !find(&list, ledger->phases[i].name))
            list.names[list.count++] = ledger->phases[i].name;
    for (size_t i = 0; list.count && i < ledger->mark_count; i++)
        if (ledger->marks[i].is_waiting && ledger->marks[i].name[0])
            add_waiting(&list, &ledger->marks[i]);
    for (size_t i = 0; i < list.waiting_count; i++)
        list.waiting[i].phase = phase_list_enter(&list, list.waiting[i].mark->name);
    return list;
}
