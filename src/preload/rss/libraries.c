// With the host recorded, a library is credited to the line that loaded it.
#include "preload/rss/libraries.h"

#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "preload/rss/compiler.h"
#include "preload/rss/host.h"
#include "preload/rss/host_place.h"
#include "preload/rss/lookout.h"
#include "preload/rss/mappings.h"

static void add(const struct image *image, const struct host_site_key *key) {
    uintptr_t start;
    uintptr_t end;
    image_span(image, &start, &end);
    start = os_round_down_to_page(start);
    if (start >= end)
        return;
    lock_take();
    host_catch_up();
    if (key)
        lookout_before_alloc(end - start,
                             (struct ledger_place){key->native_stack, key->python_stack}, true);
    mappings_add(start, end - start, key ? host_place_site(key) : 0);
    lookout_drop_lock();
}

static bool add_without_site(const struct image *image, void *unused) {
    add(image, NULL);
    return false;
}

void libraries_note_all(void) {
    loaded_each(add_without_site, NULL);
}

NOINLINE void libraries_note(const struct image *image) {
    ASSERT_IN_GATE();
    if (!host_is_recording()) {
        add(image, NULL);
        return;
    }
    struct host_site_key key = host_place_key(HOST_LIBRARY, &WALK_FROM_CALLER);
    add(image, &key);
    compiler_note_library(image);
}
