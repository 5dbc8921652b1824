// A stack is stored relative to its modules, which are recorded when first touched: a model may
// be unloaded long before anyone reads the ledger.
#include "stats/stack.h"

#include "core/hash.h"
#include "core/lock.h"
#include "core/options.h"
#include "core/os.h"
#include "stats/account.h"
#include "stats/intern.h"
#include "stats/unwind.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// The shim's own frames are unwound too, and then dropped.
enum { SHIM_FRAMES = 8, MOST_ADDRESSES = OPTIONS_MOST_FRAMES + SHIM_FRAMES };

static unsigned most_frames;

void stack_start(unsigned frames) {
    most_frames = frames;
    if (frames)
        unwind_start();
}

// Looks in two slots, so that two busy stacks do not evict each other.
static bool cache_find(const struct stack_cache *cache, uint64_t hash, ledger_ref *ref) {
    size_t at = hash % STACK_CACHE_SLOTS;
    at ^= cache->slots[at].hash != hash;
    *ref = cache->slots[at].ref;
    return cache->slots[at].hash == hash;
}

static void cache_keep(struct stack_cache *cache, uint64_t hash, ledger_ref ref) {
    size_t at = hash % STACK_CACHE_SLOTS;
    cache->slots[at ^ 1] = cache->slots[at].hash ? cache->slots[at] : cache->slots[at ^ 1];
    cache->slots[at].hash = hash;
    cache->slots[at].ref = ref;
}

// The caller holds the lock.
static ledger_ref intern_frames(const struct ledger_frame *frames, size_t count) {
    size_t size = count * sizeof *frames;
    return count ? intern_record(RECORD_STACK, frames, size, size, !account_site_table_full()) : 0;
}

// The loader keeps a path as it was given, so a relative one is asked of the kernel instead: the
// program may have changed directory since.
static const char *image_path(const struct image *image, char buffer[PATH_MAX]) {
    if (image->path[0] == '/')
        return image->path;
    char link[64] = "/proc/thread-self/exe";
    const Elf64_Phdr *first = image_segment(image, PT_LOAD);
    if (image->path[0] && first) {
        uintptr_t start = image->base + first->p_vaddr;
        snprintf(link, sizeof link, "/proc/self/map_files/%lx-%lx", start & ~(PAGE_BYTES - 1),
                 round_up(start + first->p_filesz, PAGE_BYTES));
    }
    ssize_t length = readlink(link, buffer, PATH_MAX - 1);
    if (length <= 0)
        return image->path;
    buffer[length] = '\0';
    return buffer;
}

static ledger_ref intern_module(const struct image *image) {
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
    module.path = intern_text(path, strlen(path));
    ledger_ref ref =
        module.path ? intern_record(RECORD_MODULE, &module, sizeof module, sizeof module, true) : 0;
    lock_drop();
    return ref;
}

// Returns false if libunwind came upon code outside every image: past that it only guesses.
NOINLINE static bool intern_addresses(void *const *addresses, size_t count, bool fast,
                                      ledger_ref *ref) {
    struct ledger_frame frames[OPTIONS_MOST_FRAMES];
    size_t kept = 0;
    struct image image = {0};
    ledger_ref module = 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t address = (uintptr_t)addresses[i];
        if (!image_holds(&image, address - 1, 1, PF_X)) {
            if (!image_find(address - 1, &image)) {
                if (fast)
                    return false;
                image = (struct image){0};
            } else if (fast) {
                unwind_note_image(&image);
            }
            module = image.headers && !image_is_shim(&image) ? intern_module(&image) : 0;
        }
        if (kept < most_frames && !image_is_shim(&image))
            frames[kept++] = (struct ledger_frame){module, 0, module ? address - image.base : 0};
    }
    lock_take();
    *ref = intern_frames(frames, kept);
    lock_drop();
    return true;
}

NOINLINE static bool capture(struct stack_cache *cache, bool fast, ledger_ref *ref) {
    void *addresses[MOST_ADDRESSES];
    uint64_t generation = unwind_generation();
    size_t count = (fast ? unwind_fast : unwind_thorough)(addresses, most_frames + SHIM_FRAMES);
    uint64_t hash = hash_bytes(generation, addresses, count * sizeof *addresses);
    if (cache_find(cache, hash, ref))
        return true;
    if (!intern_addresses(addresses, count, fast, ref))
        return false;
    cache_keep(cache, hash, *ref);
    return true;
}

ledger_ref stack_native(struct stack_cache *cache, bool in_kernel) {
    ledger_ref ref = 0;
    if (!most_frames)
        return 0;
    gate_enter();
    if (unwind_safe() && (in_kernel || !capture(cache, true, &ref)))
        capture(cache, false, &ref);
    gate_leave();
    return ref;
}

static void hash_frame(const struct python_frame *frame, void *context) {
    uint64_t *hash = context;
    *hash = hash_bytes(hash_word(*hash, frame->line), frame->file.data,
                       frame->file.length * frame->file.width);
    *hash = hash_bytes(*hash, frame->function.data, frame->function.length * frame->function.width);
}

struct python_frames {
    struct ledger_frame frames[OPTIONS_MOST_FRAMES];
    size_t count;
};

static ledger_ref intern_python_text(const struct python_text *text) {
    char encoded[1024];
    return intern_text(encoded, python_encode(text, encoded, sizeof encoded));
}

static void add_frame(const struct python_frame *frame, void *context) {
    struct python_frames *list = context;
    lock_take();
    struct ledger_frame stored = {intern_python_text(&frame->file),
                                  intern_python_text(&frame->function), frame->line};
    lock_drop();
    if (stored.source && stored.function)
        list->frames[list->count++] = stored;
}

NOINLINE static ledger_ref intern_python(struct python_thread thread) {
    struct python_frames list = {.count = 0};
    python_walk(thread, most_frames, add_frame, &list);
    lock_take();
    ledger_ref ref = intern_frames(list.frames, list.count);
    lock_drop();
    return ref;
}

// Keyed on content, because Python reuses the addresses of code objects.
ledger_ref stack_python(struct stack_cache *cache, struct python_thread thread) {
    uint64_t hash = 0;
    if (!most_frames || !thread.state)
        return 0;
    python_walk(thread, most_frames, hash_frame, &hash);
    ledger_ref ref;
    if (!hash)
        return 0;
    if (!cache_find(cache, hash, &ref)) {
        ref = intern_python(thread);
        cache_keep(cache, hash, ref);
    }
    return ref;
}
