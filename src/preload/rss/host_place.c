// A compiler alone has tens of thousands of stacks, and TVM's sites must still find room. So as the
// ledger fills, sampled blocks lose their native stacks first, and in the end new places get
// reusable sites.
#include "preload/rss/host_place.h"

#include "common/os/lock.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/state/settings.h"
#include "preload/state/thread.h"
#include "preload/stats/reusable_sites.h"
#include "preload/unwind/stack.h"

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

NOINLINE static void make_reusable(struct host_site_key *key, const struct walk_origin *origin) {
    bool lacks_native = key->native_stack == INTERN_NO_ROOM;
    bool lacks_python = key->python_stack == INTERN_NO_ROOM;
    uint64_t digest = stack_digest(lacks_native ? origin : NULL, lacks_python);
    lock_take();
    enum reusable_claim claim = host_sites_get(key, false)
                                    ? REUSABLE_KNOWN
                                    : reusable_sites_claim(key, digest, settings()->frames);
    lock_drop();
    if (claim == REUSABLE_NO_ROOM)
        *key = (struct host_site_key){.kind = key->kind, .overflow = true};
    if (claim == REUSABLE_NEW && lacks_native)
        stack_rewrite_native(key->native_stack, origin);
    if (claim == REUSABLE_NEW && lacks_python)
        stack_rewrite_python(key->python_stack);
}

struct host_site_key host_place_key(enum ledger_host_kind kind, const struct walk_origin *origin) {
    ledger_ref native = take_native(kind, origin);
    ledger_ref python = room == ROOM_FOR_NONE ? stack_python_if_known() : stack_python();
    if (kind == HOST_SAMPLED && native == INTERN_NO_ROOM && python)
        native = 0;
    struct host_site_key key = {
        .kind = kind, .native_stack = native, .python_stack = python, .tag = thread_tag_in_force()};
    if (room == ROOM_FOR_NONE || native == INTERN_NO_ROOM || python == INTERN_NO_ROOM)
        make_reusable(&key, origin);
    return key;
}

ledger_ref host_place_site(const struct host_site_key *key) {
    ledger_ref site = key->reusable ? reusable_sites_take(key) : host_sites_get(key, false);
    if (LIKELY(site && !key->overflow && !key->reusable))
        return site;
    measure_room();
    if (!site)
        site = host_sites_get(key, true);
    return site
               ? site
               : host_sites_get(&(struct host_site_key){.kind = key->kind, .overflow = true}, true);
}
