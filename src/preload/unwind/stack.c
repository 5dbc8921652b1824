// A native stack is first compared with the thread's recent traces. Failing that it is walked and
// looked up by its hash, and only a new one is stored. Its addresses are stored relative to their
// modules, which are recorded when first seen: a model may be unloaded long before anyone reads the
// ledger.
#include "preload/unwind/stack.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/options.h"
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "common/os/spare_stack.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/unwind/frame_layout.h"
#include "preload/unwind/memo.h"
#include "preload/unwind/python.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static unsigned max_frames;
static uintptr_t own_start, own_end;
static struct memo native_stacks, python_stacks, modules; // each from a hash to a ledger_ref
static atomic_uint generation;

void stack_start(unsigned frames) {
    struct image own;
    if (!frames)
        return;
    if (!frame_layout_start())
        log_note("native stacks have one frame: libunwind could not be set up");
    if (loaded_find((uintptr_t)stack_start, &own))
        image_span(&own, &own_start, &own_end);
    max_frames = frames;
}

void stack_forget(void) {
    frame_layout_forget();
    memo_clear(&native_stacks);
    memo_clear(&python_stacks);
    memo_clear(&modules);
    generation++;
}

struct frames {
    struct ledger_frame items[OPTIONS_MAX_FRAMES];
    size_t count;
    bool partial;      // a frame's text or module had no room
    ledger_ref record; // the record to overwrite; 0 to intern the frames instead
};

// Always writes at least one frame, since a reference to an empty record is not valid.
static ledger_ref rewrite_frames(const struct frames *frames) {
    size_t count = max_u64(frames->count, 1);
    lock_take();
    memcpy(ledger_items(frames->record), frames->items, count * sizeof *frames->items);
    ledger_set_count(frames->record, count);
    lock_drop();
    return frames->record;
}

static ledger_ref store_frames(const struct frames *frames, struct memo *memo, uint64_t hash) {
    if (frames->record)
        return rewrite_frames(frames);
    lock_take();
    ledger_ref ref =
        frames->count && !frames->partial ? intern_stack(frames->items, frames->count) : 0;
    if (!ref && (frames->count || frames->partial))
        ref = INTERN_NO_ROOM;
    memo_keep(memo, hash, ref);
    lock_drop();
    return ref;
}

static bool read_link(const char *link, char buffer[PATH_MAX]) {
    ssize_t length = readlink(link, buffer, PATH_MAX - 1);
    buffer[length > 0 ? length : 0] = '\0';
    return length > 0;
}

// The loader keeps a path as it was given, and the program may have changed directory since. So for
// a relative path the kernel is asked instead. /proc/self/exe is the last resort, because it names
// the loader or an emulator if one of them started the program.
static const char *image_path(const struct image *image, char buffer[PATH_MAX]) {
    const Elf64_Phdr *first = image_segment(image, PT_LOAD);
    if (image->path[0] == '/' || !first)
        return image->path;
    char mapped[64];
    uintptr_t start = image->base + first->p_vaddr;
    snprintf(mapped, sizeof mapped, "/proc/self/map_files/%lx-%lx", os_round_down_to_page(start),
             os_round_up_to_page(start + first->p_filesz));
    bool found = read_link(mapped, buffer) ||
                 (!image->path[0] && (read_link("/proc/self/exe", buffer) ||
                                      read_link("/proc/thread-self/exe", buffer)));
    return found ? buffer : image->path;
}

static ledger_ref store_module(const struct image *image, bool use_reserve) {
    uint64_t known;
    if (memo_find(&modules, (uintptr_t)image->headers, &known) && (known || !use_reserve))
        return (ledger_ref)known;
    char buffer[PATH_MAX];
    const char *path = image_path(image, buffer);
    struct ledger_module module = {.is_interpreter = python_is_interpreter(image)};
    module.build_id_size = (uint16_t)image_build_id(image, module.build_id, sizeof module.build_id);
    struct stat status;
    if (!module.build_id_size && stat(path, &status) == 0) {
        module.file_size = (uint64_t)status.st_size;
        module.file_time =
            (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
    }
    lock_take();
    intern_use_reserve(use_reserve);
    module.path = intern_text(path, strlen(path));
    ledger_ref ref = module.path ? intern_module(&module) : 0;
    intern_use_reserve(false);
    memo_keep(&modules, (uintptr_t)image->headers, ref);
    lock_drop();
    return ref;
}

struct new_native_stack {
    struct walk walk;
    ledger_ref ref; // on entry, as `record` in struct frames
};

// Walks again, now that there is room to keep the addresses.
static void store_native(void *argument) {
    struct new_native_stack *stack = argument;
    uintptr_t addresses[OPTIONS_MAX_FRAMES];
    struct walk walk = stack->walk;
    walk.addresses = addresses;
    walk.trace = NULL;
    walk_run(&walk);
    struct frames frames = {.count = walk.count, .record = stack->ref};
    struct image image = {0};
    ledger_ref module = 0;
    for (size_t i = 0; i < walk.count; i++) {
        if (!image_holds(&image, addresses[i] - 1, 1, PF_X)) {
            if (!loaded_find(addresses[i] - 1, &image))
                image = (struct image){0};
            module = image.headers ? store_module(&image, frames.record) : 0;
            frames.partial |= image.headers && !module;
        }
        frames.items[i] = (struct ledger_frame){module, 0, module ? addresses[i] - image.base : 0};
    }
    stack->ref = store_frames(&frames, &native_stacks, walk.hash);
}

static struct walk walk_from(const struct walk_origin *origin) {
    return (struct walk){
        .origin = *origin, .skip_from = own_start, .skip_to = own_end, .max = max_frames};
}

NOINLINE static ledger_ref walk_native(const struct walk_origin *origin,
                                       const struct walk_origin *beyond, struct walk_trace *trace,
                                       bool may_store) {
    struct new_native_stack stack = {.walk = walk_from(origin)};
    stack.walk.beyond = beyond;
    stack.walk.trace = trace;
    walk_run(&stack.walk);
    uint64_t known;
    if (memo_find(&native_stacks, stack.walk.hash, &known))
        return (ledger_ref)known;
    if (!may_store)
        return INTERN_NO_ROOM;
    spare_stack_run(store_native, &stack);
    return stack.ref;
}

// If a walk leaves no trace, its slot is used again next time, so such walks evict only one entry.
static ledger_ref walk_and_remember(struct stack_cache *cache, const struct walk_origin *origin,
                                    const struct walk_origin *beyond) {
    unsigned slot = cache->next;
    cache->refs[slot] = walk_native(origin, beyond, &cache->traces[slot], true);
    if (cache->traces[slot].origin.stack_pointer) {
        cache->used = (unsigned)max_u64(cache->used, slot + 1);
        cache->next = (slot + 1) % STACK_CACHE_SLOTS;
    }
    return cache->refs[slot];
}

ledger_ref stack_native(struct stack_cache *cache, const struct walk_origin *origin,
                        const struct walk_origin *beyond) {
    ASSERT_UNLOCKED();
    if (!max_frames)
        return 0;
    if (!cache)
        return walk_native(origin, beyond, NULL, true);
    if (UNLIKELY(cache->generation != generation)) {
        cache->generation = generation;
        cache->used = cache->next = 0;
    }
    for (unsigned i = 0; i < cache->used; i++)
        if (walk_matches(&cache->traces[i], origin))
            return cache->refs[i];
    return walk_and_remember(cache, origin, beyond);
}

ledger_ref stack_native_if_known(const struct walk_origin *origin) {
    ASSERT_UNLOCKED();
    return max_frames ? walk_native(origin, NULL, NULL, false) : 0;
}

static ledger_ref store_python_text(const struct python_text *text) {
    char encoded[1024];
    return intern_text(encoded, python_encode(text, encoded, sizeof encoded));
}

static void add_frame(const struct python_frame *frame, void *context) {
    struct frames *frames = context;
    lock_take();
    intern_use_reserve(frames->record);
    struct ledger_frame stored = {store_python_text(&frame->file),
                                  store_python_text(&frame->function), frame->line};
    intern_use_reserve(false);
    lock_drop();
    if (stored.source && stored.function)
        frames->items[frames->count++] = stored;
    else
        frames->partial = true;
}

struct new_python_stack {
    uint64_t hash;
    ledger_ref ref; // on entry, as `record` in struct frames
};

static void store_python(void *argument) {
    struct new_python_stack *stack = argument;
    struct frames frames = {.record = stack->ref};
    python_walk(max_frames, add_frame, &frames);
    stack->ref = store_frames(&frames, &python_stacks, stack->hash);
}

static ledger_ref find_python(bool may_store) {
    ASSERT_UNLOCKED();
    struct new_python_stack stack = {0};
    uint64_t known;
    if (max_frames && python_found())
        stack.hash = python_digest(max_frames);
    if (!stack.hash)
        return 0;
    if (memo_find(&python_stacks, stack.hash, &known))
        return (ledger_ref)known;
    if (!may_store)
        return INTERN_NO_ROOM;
    spare_stack_run(store_python, &stack);
    return stack.ref;
}

ledger_ref stack_python(void) {
    return find_python(true);
}

ledger_ref stack_python_if_known(void) {
    return find_python(false);
}

NOINLINE uint64_t stack_digest(const struct walk_origin *origin, bool with_python) {
    ASSERT_UNLOCKED();
    uint64_t of_python = with_python ? python_digest(max_frames) : 0;
    if (!origin)
        return of_python;
    struct walk walk = walk_from(origin);
    walk_run(&walk);
    return hash_word(hash_word(walk.hash, generation), of_python);
}

NOINLINE void stack_rewrite_native(ledger_ref record, const struct walk_origin *origin) {
    ASSERT_UNLOCKED();
    spare_stack_run(store_native,
                    &(struct new_native_stack){.walk = walk_from(origin), .ref = record});
}

void stack_rewrite_python(ledger_ref record) {
    ASSERT_UNLOCKED();
    spare_stack_run(store_python, &(struct new_python_stack){.ref = record});
}
