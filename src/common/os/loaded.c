// Finds loaded images. From glibc 2.35, _dl_find_object answers loaded_find without a lock. For an
// older glibc this file keeps a list, which learns of a load at once, but of an unload only at the
// next load.
#include "common/os/loaded.h"

#include "common/base/hash.h"
#include "common/os/lock.h"
#include "common/os/os.h"

#include <string.h>
#include <sys/auxv.h>

// glibc's struct dl_find_object, which older headers lack.
struct found_object {
    uint64_t flags;
    const Elf64_Ehdr *start;
    const void *end;
    const struct link_map *map;
    uint64_t rest[8];
};

struct listed_image {
    struct image image;
    uintptr_t start, end;
    uint64_t headers_hash;
};

static int (*_Atomic find_object)(void *address, struct found_object *);

// Guarded by the lock.
static struct listed_image *list;
static size_t list_count, list_capacity;

struct visitor {
    bool (*visit)(const struct image *, void *);
    void *context;
};

static int visit_image(struct dl_phdr_info *info, size_t size, void *data) {
    const struct visitor *visitor = data;
    struct image image = {info->dlpi_addr, info->dlpi_name ? info->dlpi_name : "", info->dlpi_phdr,
                          info->dlpi_phnum};
    return visitor->visit(&image, visitor->context);
}

bool loaded_each(bool (*visit)(const struct image *, void *), void *context) {
    ASSERT_FORKS_BARRED();
    rank_take(RANK_LOADER);
    bool stopped = dl_iterate_phdr(visit_image, &(struct visitor){visit, context}) != 0;
    rank_drop(RANK_LOADER);
    return stopped;
}

static uint64_t hash_headers(const struct image *image) {
    return hash_bytes(0, image->headers, image->header_count * sizeof *image->headers);
}

// Overwrites in place, so an image that stays loaded is in the list throughout.
static bool list_image(const struct image *image, void *context) {
    size_t *at = context;
    struct listed_image entry = {.image = *image, .headers_hash = hash_headers(image)};
    image_span(image, &entry.start, &entry.end);
    lock_take();
    if (*at < list_capacity || os_grow_array((void **)&list, &list_capacity, sizeof *list))
        list[(*at)++] = entry;
    list_count = max_u64(list_count, *at);
    lock_drop();
    return false;
}

void loaded_refresh(void) {
    static bool looked;
    if (!looked)
        find_object = loaded_first("_dl_find_object", NULL);
    looked = true;
    if (find_object)
        return;
    size_t count = 0;
    loaded_each(list_image, &count);
    lock_take();
    list_count = count;
    lock_drop();
}

static bool still_loaded(const struct listed_image *entry) {
    const Elf64_Phdr *headers = entry->image.headers;
    return os_readable((uintptr_t)headers) &&
           os_readable((uintptr_t)(headers + entry->image.header_count) - sizeof(uint64_t)) &&
           hash_headers(&entry->image) == entry->headers_hash;
}

static bool find_listed(uintptr_t address, struct image *image) {
    bool found = false;
    lock_take();
    for (size_t i = 0; i < list_count && !found; i++) {
        found = address >= list[i].start && address < list[i].end && still_loaded(&list[i]);
        if (found)
            *image = list[i].image;
    }
    lock_drop();
    return found;
}

static bool ask_glibc(uintptr_t address, struct image *image) {
    struct found_object found;
    if (find_object((void *)address, &found) != 0)
        return false;
    // The program's segments may not be contiguous, and `start` is then not its ELF header.
    if (!found.map->l_prev)
        *image = (struct image){found.map->l_addr, "", (const Elf64_Phdr *)getauxval(AT_PHDR),
                                getauxval(AT_PHNUM)};
    else
        *image = image_from_header(found.start, found.map->l_addr, found.map->l_name);
    return true;
}

bool loaded_find(uintptr_t address, struct image *image) {
    ASSERT_UNLOCKED();
    return (find_object ? ask_glibc : find_listed)(address, image) &&
           image_holds(image, address, 1, 0);
}

bool loaded_self_holds(uintptr_t address) {
    extern const char __ehdr_start[] __attribute__((visibility("hidden"))); // NOLINT: the linker's
    extern const char _end[] __attribute__((visibility("hidden")));         // NOLINT
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_end;
}

struct search {
    const char *name;
    void *definition;
    struct image found;
};

static bool match_definition(const struct image *image, void *data) {
    struct search *search = data;
    search->found = *image;
    search->definition = image_is_tvmem(image) ? NULL : image_symbol(image, search->name, NULL);
    return search->definition != NULL;
}

void *loaded_first(const char *name, struct image *image) {
    struct search search = {.name = name};
    if (loaded_each(match_definition, &search) && image)
        *image = search.found;
    return search.definition;
}

static bool match_name(const struct image *image, void *data) {
    struct search *search = data;
    search->found = *image;
    return image_is_named(image, search->name);
}

void *loaded_resolve(const struct image *image, const char *name) {
    enum { MAX_IMAGES = 128 };
    struct image queue[MAX_IMAGES] = {*image};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        void *definition = image_symbol(&queue[next], name, NULL);
        if (definition && !image_is_tvmem(&queue[next]))
            return definition;
        struct search search;
        for (size_t n = 0; count < MAX_IMAGES && (search.name = image_needed(&queue[next], n));
             n++) {
            bool fresh = loaded_each(match_name, &search);
            for (size_t i = 0; fresh && i < count; i++)
                fresh = queue[i].headers != search.found.headers;
            if (fresh)
                queue[count++] = search.found;
        }
    }
    return NULL;
}
