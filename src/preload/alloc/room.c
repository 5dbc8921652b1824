// Asks the kernel for the limits, and remembers the first that it finds.
#include "preload/alloc/room.h"

#include "common/os/os.h"

#include <sys/resource.h>

static const char *_Atomic shortage;

static void note(const char *cause) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&shortage, &none, cause);
}

void room_note_locked(void) {
    note("memory was locked (mlockall)");
}

static bool check_limits(void) {
    if (shortage)
        return true;
    if (os_limit(RLIMIT_AS) != UINT64_MAX)
        note("address space was limited (ulimit -v)");
    else if (os_limit(RLIMIT_DATA) != UINT64_MAX)
        note("data was limited (ulimit -d)");
    return shortage != NULL;
}

bool room_check(void) {
    if (!check_limits() && os_locks_new_pages())
        room_note_locked();
    return shortage != NULL;
}

const char *room_shortage(void) {
    return atomic_load_explicit(&shortage, memory_order_relaxed);
}
