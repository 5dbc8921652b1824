// libunwind needs four precautions: it is opened RTLD_LOCAL, since it exports _Unwind_* and would
// take over C++ exceptions; it gets a memory reader that uses no descriptor; it is retired once an
// image that it has cached is unloaded; and a forked child tests its locks first.
#include "stats/unwind.h"

#include "core/hash.h"
#include "core/log.h"
#include "core/os.h"

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <fcntl.h>
#include <libunwind.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>
#include <unwind.h>

#define STRING_OF(name) #name
#define SYMBOL_OF(name) STRING_OF(name)

#define PROBE_START_NS (2 * NS_PER_SECOND)
#define PROBE_FINISH_NS (50 * NS_PER_MS)

enum { MOST_CACHED_IMAGES = 512 };
enum probe { PROBE_PASSED, PROBE_NEEDED, PROBE_SPAWNED, PROBE_RUNNING, PROBE_LATE };

static int (*_Atomic fast_backtrace)(void **, int);
static _Atomic uint64_t cached_images[MOST_CACHED_IMAGES], unloads_checked;
static atomic_uint cached_count;
static _Atomic enum probe probe;

struct collection {
    void **addresses;
    size_t count, most;
};

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *data) {
    struct collection *collection = data;
    void *address = (void *)_Unwind_GetIP(context);
    if (!address || collection->count == collection->most)
        return _URC_END_OF_STACK;
    collection->addresses[collection->count++] = address;
    return _URC_NO_REASON;
}

size_t unwind_thorough(void **addresses, size_t most) {
    struct collection collection = {addresses, 0, most};
    _Unwind_Backtrace(collect, &collection);
    return collection.count;
}

size_t unwind_fast(void **addresses, size_t most) {
    int (*backtrace)(void **, int) = fast_backtrace;
    return backtrace ? (size_t)backtrace(addresses, (int)most) : unwind_thorough(addresses, most);
}

// Is the address between this frame and the top of the thread's stack? False on a coroutine's.
static bool on_own_stack(uintptr_t address) {
    static THREAD_LOCAL uintptr_t bottom, top;
    if (UNLIKELY(!top)) {
        pthread_attr_t attributes;
        void *start = NULL;
        size_t size = 1;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &start, &size);
            pthread_attr_destroy(&attributes);
        }
        bottom = (uintptr_t)start;
        top = bottom + size;
    }
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return bottom <= here && here <= address && address < top && top - address >= sizeof address;
}

// libunwind's own reader tests an address by writing it into a pipe. If the program had closed
// that pipe and reused its numbers, those bytes would land in the program's file.
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument) {
    if (!on_own_stack(address) && !os_readable(address))
        return -UNW_EINVAL;
    memcpy(write ? (void *)address : value, write ? value : (void *)address, sizeof *value);
    return 0;
}

static bool open_libunwind(void) {
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    unw_accessors_t *(*accessors)(unw_addr_space_t) = dlsym(library, SYMBOL_OF(unw_get_accessors));
    unw_addr_space_t *space = dlsym(library, SYMBOL_OF(unw_local_addr_space));
    if (!accessors || !space)
        return false;
    accessors(*space); // the first call sets the library up
    accessors(*space)->access_mem = access_memory;
    fast_backtrace = dlsym(library, "unw_backtrace");
    return fast_backtrace != NULL;
}

void unwind_start(void) {
    // Keeps the pipe that libunwind opens off a closed standard stream's number.
    int plugs[STDERR_FILENO + 2];
    size_t count = 0;
    do
        plugs[count] = os_open("/", O_PATH);
    while (plugs[count++] <= STDERR_FILENO && count < COUNT_OF(plugs));
    if (!open_libunwind()) {
        dlerror();
        log_note("libunwind.so.8 did not load; stacks were taken with the slower libgcc");
    }
    while (count--)
        os_close(plugs[count]);
}

static uint64_t identity(const struct image *image) {
    uint8_t id[32];
    uint64_t hash = hash_bytes(image->base, id, image_build_id(image, id, sizeof id));
    hash = hash_bytes(hash, image->headers, image->header_count * sizeof *image->headers);
    return hash_bytes(hash, image->path, strlen(image->path));
}

static bool is_cached(uint64_t wanted) {
    for (size_t i = 0, count = min_u64(cached_count, MOST_CACHED_IMAGES); i < count; i++)
        if (cached_images[i] == wanted)
            return true;
    return false;
}

void unwind_note_image(const struct image *image) {
    uint64_t own = identity(image);
    if (!fast_backtrace || is_cached(own))
        return;
    unsigned at = cached_count++;
    if (at < MOST_CACHED_IMAGES)
        cached_images[at] = own;
    else
        fast_backtrace = NULL;
}

static bool count_cached(const struct image *image, void *found) {
    uint64_t own = identity(image);
    for (size_t i = 0, count = min_u64(cached_count, MOST_CACHED_IMAGES); i < count; i++)
        *(unsigned *)found += cached_images[i] == own;
    return false;
}

NOINLINE uint64_t unwind_generation(void) {
    struct image_changes changes = image_changes();
    if (UNLIKELY(changes.unloads != unloads_checked) && fast_backtrace) {
        // Its cache of frame layouts cannot be flushed, and would misread new code at old
        // addresses.
        unsigned expected = cached_count;
        unsigned found = 0;
        image_each(count_cached, &found);
        if (found < expected)
            fast_backtrace = NULL;
        unloads_checked = changes.unloads;
    }
    return changes.loads + changes.unloads;
}

// Takes each lock that unwinding needs. If one is stuck, this thread waits in the caller's place.
static void *try_locks(void *unused) {
    void *addresses[4];
    probe = PROBE_RUNNING;
    unwind_generation();
    unwind_thorough(addresses, COUNT_OF(addresses));
    unwind_fast(addresses, COUNT_OF(addresses));
    probe = PROBE_PASSED;
    return NULL;
}

static void wait_while(enum probe state, uint64_t patience) {
    for (uint64_t start = os_now(); probe == state && os_now() - start < patience;)
        os_pause();
}

NOINLINE static bool run_probe(void) {
    enum probe expected = PROBE_NEEDED;
    pthread_t thread;
    bool spawned = false;
    if (atomic_compare_exchange_strong(&probe, &expected, PROBE_SPAWNED)) {
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        spawned = pthread_create(&thread, NULL, try_locks, NULL) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (!spawned)
            probe = PROBE_LATE;
    }
    wait_while(PROBE_SPAWNED, PROBE_START_NS);
    wait_while(PROBE_RUNNING, PROBE_FINISH_NS);
    expected = probe;
    bool passed = expected == PROBE_PASSED ||
                  (!atomic_compare_exchange_strong(&probe, &expected, PROBE_LATE) &&
                   expected == PROBE_PASSED);
    if (spawned && passed)
        pthread_join(thread, NULL);
    else if (spawned)
        pthread_detach(thread);
    if (!passed)
        log_note("native stacks are missing: the loader or unwinder was locked when this process "
                 "was forked");
    return passed;
}

bool unwind_safe(void) {
    enum probe state = probe;
    return LIKELY(state == PROBE_PASSED) || (state != PROBE_LATE && run_probe());
}

void unwind_after_fork_in_child(bool parent_had_threads) {
    if (parent_had_threads || probe != PROBE_PASSED)
        probe = PROBE_NEEDED;
}
