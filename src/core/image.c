// Program headers, dynamic symbols and relocations of loaded images.
#include "core/image.h"

#include <string.h>

struct walk {
    bool (*visit)(const struct image *, void *);
    void *context;
};

static int visit_image(struct dl_phdr_info *info, size_t size, void *data) {
    const struct walk *walk = data;
    struct image image = {info->dlpi_addr, info->dlpi_name ? info->dlpi_name : "", info->dlpi_phdr,
                          info->dlpi_phnum};
    return walk->visit(&image, walk->context);
}

bool image_each(bool (*visit)(const struct image *, void *), void *context) {
    return dl_iterate_phdr(visit_image, &(struct walk){visit, context}) != 0;
}

struct search {
    uintptr_t address;
    const char *name;
    struct image found;
};

static bool match_address(const struct image *image, void *data) {
    struct search *search = data;
    search->found = *image;
    return image_holds(image, search->address, 1, 0);
}

bool image_find(uintptr_t address, struct image *image) {
    struct search search = {.address = address};
    bool found = image_each(match_address, &search);
    *image = search.found;
    return found;
}

static bool match_definition(const struct image *image, void *data) {
    struct search *search = data;
    search->found = *image;
    search->address = image_is_shim(image) ? 0 : (uintptr_t)image_symbol(image, search->name, NULL);
    return search->address != 0;
}

void *image_first(const char *name, struct image *image) {
    struct search search = {.name = name};
    if (image_each(match_definition, &search) && image)
        *image = search.found;
    return (void *)search.address;
}

static int read_changes(struct dl_phdr_info *info, size_t size, void *data) {
    *(struct image_changes *)data = (struct image_changes){info->dlpi_adds, info->dlpi_subs};
    return 1;
}

struct image_changes image_changes(void) {
    struct image_changes changes = {0};
    dl_iterate_phdr(read_changes, &changes);
    return changes;
}

bool image_holds(const struct image *image, uintptr_t address, size_t size, unsigned flags) {
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        uintptr_t offset = address - image->base - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
            offset < segment->p_memsz && size <= segment->p_memsz - offset)
            return true;
    }
    return false;
}

bool image_is_shim(const struct image *image) {
    return image_holds(image, (uintptr_t)image_is_shim, 1, PF_X);
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type) {
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == type)
            return &image->headers[i];
    return NULL;
}

static const Elf64_Dyn *dynamic_entries(const struct image *image) {
    static const Elf64_Dyn none = {.d_tag = DT_NULL};
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
    return segment ? (const Elf64_Dyn *)(image->base + segment->p_vaddr) : &none;
}

static uintptr_t dynamic_value(const struct image *image, int64_t tag) {
    for (const Elf64_Dyn *entry = dynamic_entries(image); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

// The loader adds the base to these in place, except where the segment is read-only (the vDSO).
static const void *dynamic_table(const struct image *image, int64_t tag) {
    uintptr_t value = dynamic_value(image, tag);
    return (const void *)(value && value < image->base ? value + image->base : value);
}

struct symbols {
    const Elf64_Sym *table;
    const char *names;
    const uint32_t *gnu_hash;
    uint32_t unhashed; // how many come first and must be searched one by one; all imports do
};

static size_t count_imports(const struct symbols *symbols, size_t names_size) {
    size_t most = (size_t)(symbols->names - (const char *)symbols->table) / sizeof *symbols->table;
    size_t count = 1;
    while (count < most && symbols->table[count].st_name < names_size &&
           symbols->table[count].st_shndx == SHN_UNDEF)
        count++;
    return count;
}

static struct symbols symbols_of(const struct image *image) {
    struct symbols symbols = {dynamic_table(image, DT_SYMTAB), dynamic_table(image, DT_STRTAB),
                              dynamic_table(image, DT_GNU_HASH), 0};
    const uint32_t *hash = symbols.gnu_hash ? symbols.gnu_hash : dynamic_table(image, DT_HASH);
    if (hash && symbols.table && symbols.names)
        symbols.unhashed = hash[1];
    // Where nothing is exported, the table gives no count. The names then follow the symbols.
    if (symbols.unhashed == 1 && symbols.gnu_hash && hash[0] == 1 &&
        !hash[4 + 2 * (size_t)hash[2]] && (const void *)symbols.names > (const void *)symbols.table)
        symbols.unhashed = (uint32_t)count_imports(&symbols, dynamic_value(image, DT_STRSZ));
    return symbols;
}

static const Elf64_Sym *find_unhashed(const struct symbols *symbols, const char *name) {
    for (uint32_t i = 1; i < symbols->unhashed; i++)
        if (strcmp(symbols->names + symbols->table[i].st_name, name) == 0)
            return &symbols->table[i];
    return NULL;
}

static const Elf64_Sym *find_hashed(const struct symbols *symbols, const char *name) {
    const uint32_t *header = symbols->gnu_hash;
    if (!header || !symbols->unhashed || !header[0])
        return NULL;
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (uint8_t)*c;
    const uint32_t *buckets = header + 4 + 2 * (size_t)header[2];
    const uint32_t *chains = buckets + header[0];
    for (uint32_t i = buckets[hash % header[0]]; i >= symbols->unhashed; i++) {
        uint32_t chain = chains[i - symbols->unhashed];
        if ((chain | 1) == (hash | 1) &&
            strcmp(symbols->names + symbols->table[i].st_name, name) == 0)
            return &symbols->table[i];
        if (chain & 1)
            break;
    }
    return NULL;
}

void *image_symbol(const struct image *image, const char *name, size_t *size) {
    struct symbols symbols = symbols_of(image);
    const Elf64_Sym *symbol =
        symbols.gnu_hash ? find_hashed(&symbols, name) : find_unhashed(&symbols, name);
    if (!symbol || symbol->st_shndx == SHN_UNDEF)
        return NULL;
    if (size)
        *size = symbol->st_size;
    return (void *)(image->base + symbol->st_value);
}

bool image_imports(const struct image *image, const char *name) {
    struct symbols symbols = symbols_of(image);
    const Elf64_Sym *symbol = find_unhashed(&symbols, name);
    if (!symbol)
        symbol = find_hashed(&symbols, name);
    return symbol && symbol->st_shndx == SHN_UNDEF;
}

static bool match_soname(const struct image *image, void *data) {
    struct search *search = data;
    const char *names = dynamic_table(image, DT_STRTAB);
    uintptr_t soname = dynamic_value(image, DT_SONAME);
    search->found = *image;
    return strcmp(soname ? names + soname : basename(image->path), search->name) == 0 ||
           strcmp(image->path, search->name) == 0;
}

void *image_resolve(const struct image *image, const char *name) {
    enum { MOST_IMAGES = 128 };
    struct image queue[MOST_IMAGES] = {*image};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        void *definition = image_symbol(&queue[next], name, NULL);
        if (definition && !image_is_shim(&queue[next]))
            return definition;
        const char *names = dynamic_table(&queue[next], DT_STRTAB);
        for (const Elf64_Dyn *entry = dynamic_entries(&queue[next]); entry->d_tag != DT_NULL;
             entry++) {
            if (entry->d_tag != DT_NEEDED || count == MOST_IMAGES)
                continue;
            struct search search = {.name = names + entry->d_un.d_val};
            bool fresh = image_each(match_soname, &search);
            for (size_t i = 0; fresh && i < count; i++)
                fresh = queue[i].headers != search.found.headers;
            if (fresh)
                queue[count++] = search.found;
        }
    }
    return NULL;
}

void image_each_slot(const struct image *image, const char *name,
                     void (*visit)(void **slot, void *), void *context) {
    static const int64_t tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    struct symbols symbols = symbols_of(image);
    const Elf64_Sym *symbol = find_hashed(&symbols, name);
    if (!symbol)
        symbol = find_unhashed(&symbols, name);
    for (size_t t = 0; symbol && t < COUNT_OF(tables); t++) {
        const Elf64_Rela *entries = dynamic_table(image, tables[t][0]);
        size_t count = entries ? dynamic_value(image, tables[t][1]) / sizeof *entries : 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t type = ELF64_R_TYPE(entries[i].r_info);
            if (&symbols.table[ELF64_R_SYM(entries[i].r_info)] == symbol && !entries[i].r_addend &&
                (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64))
                visit((void **)(image->base + entries[i].r_offset), context);
        }
    }
}

size_t image_build_id(const struct image *image, uint8_t *id, size_t size) {
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *segment = &image->headers[i];
        uintptr_t at = image->base + segment->p_vaddr;
        if (segment->p_type != PT_NOTE || !image_holds(image, at, segment->p_memsz, PF_R))
            continue;
        for (uintptr_t end = at + segment->p_memsz; at + sizeof(Elf64_Nhdr) <= end;) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
            uintptr_t body = at + sizeof *note + round_up(note->n_namesz, 4);
            at = body + round_up(note->n_descsz, 4);
            if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU") {
                size = min_u64(size, note->n_descsz);
                memcpy(id, (const void *)body, size);
                return size;
            }
        }
    }
    return 0;
}
