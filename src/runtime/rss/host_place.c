// A compiler alone has tens of thousands of stacks, and TVM's sites must still find room. So as the
// ledger fills, sampled blocks lose their native stacks first, and in the end nothing new is
// stored.
#include "runtime/rss/host_place.h"

#include "capture/stack.h"
#include "ledger/intern.h"
#include "ledger/writer.h"
#include "runtime/thread.h"

#include <stdatomic.h>

enum room { ROOM_FOR_ALL, ROOM_FOR_LARGE, ROOM_FOR_NONE };

static _Atomic enum room room;

static void measure_room(void) {
    room = ledger_has_spare_room(2 * MIB)    ? ROOM_FOR_ALL
           : ledger_has_spare_room(16 * MIB) ? ROOM_FOR_LARGE
                                             : ROOM_FOR_NONE;
}

static ledger_ref take_native(enum ledger_host_kind kind, const struct walk_origin *origin) {
    if (!origin)
        return 0;
    if (room == ROOM_FOR_ALL || (room == ROOM_FOR_LARGE && kind != HOST_SAMPLED))
        return stack_native(NULL, origin, NULL);
    return stack_native_if_known(origin);
}

struct host_site_key host_place_key(enum ledger_host_kind kind, const struct walk_origin *origin) {
    ledger_ref native = take_native(kind, origin);
    ledger_ref python = room == ROOM_FOR_NONE ? stack_python_if_known() : stack_python();
    if (python == INTERN_NO_ROOM || (native == INTERN_NO_ROOM && !python))
        return (struct host_site_key){.kind = kind, .overflow = true};
    return (struct host_site_key){.kind = kind,
                                  .native_stack = native == INTERN_NO_ROOM ? 0 : native,
                                  .python_stack = python,
                                  .tag = thread_tag_in_force()};
}

ledger_ref host_place_site(const struct host_site_key *key) {
    ledger_ref site = host_sites_get(key, false);
    if (LIKELY(site && !key->overflow))
        return site;
    measure_room();
    site = host_sites_get(key, room != ROOM_FOR_NONE);
    return site
               ? site
               : host_sites_get(&(struct host_site_key){.kind = key->kind, .overflow = true}, true);
}
