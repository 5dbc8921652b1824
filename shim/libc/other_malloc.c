// Rebinds new and delete. A malloc that is linked into the program itself is left alone: the
// program's own calls to it cannot be rebound, so a block's allocation might be seen and its free
// missed.
#include "libc/other_malloc.h"

#include "abi/patch.h"
#include "common/os/glibc_heap.h"
#include "common/os/loaded.h"
#include "libc/interposed.h"
#include "preload/rss/host.h"

static struct image allocator;

// An image that defines an operator itself, as libstdc++ does, is rebound too: the loader has bound
// its references to the allocator's.
static bool rebind_operators(const struct image *image, void *unused) {
    struct rebound_calls calls = interposed_operators();
    if (image->headers == allocator.headers)
        return false;
    for (size_t i = 0; i < calls.count; i++)
        if (*calls.items[i].definition)
            patch_references(image, calls.items[i].name, calls.items[i].hook);
    return false;
}

// The program may have replaced some of the operators with its own.
static void find_definitions(void) {
    struct rebound_calls calls = interposed_operators();
    if (!loaded_first("malloc", &allocator) || !allocator.path[0])
        return;
    for (size_t i = 0; i < calls.count; i++) {
        struct image owner;
        void *definition = loaded_first(calls.items[i].name, &owner);
        if (definition && owner.headers == allocator.headers)
            *calls.items[i].definition = definition;
    }
}

void other_malloc_watch(const struct image *image) {
    static bool begun;
    if (!host_is_recording() || glibc_heap_is_used())
        return;
    if (begun) {
        rebind_operators(image, NULL);
        return;
    }
    begun = true;
    find_definitions();
    loaded_each(rebind_operators, NULL);
}
