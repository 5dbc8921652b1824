// Symbols and DWARF through elfutils. Debug files are looked for on this machine only.
#include "report/symbols/symbols.h"

#include "report/model/memory.h"
#include "report/model/str.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

struct file {
    struct file *next;
    char *path;
    struct stat status;
    Dwfl *session;
    Dwfl_Module *module;
};

struct symbols {
    struct file *files;
};

struct symbols *symbols_open(void) {
    unsetenv("DEBUGINFOD_URLS"); // a report must not wait for a server, or tell it what runs here
    return memory_alloc(1, sizeof(struct symbols));
}

void symbols_close(struct symbols *symbols) {
    for (struct file *file = symbols->files, *next; file; file = next) {
        next = file->next;
        dwfl_end(file->session);
        free(file->path);
        free(file);
    }
    free(symbols);
}

static struct file *open_file(struct symbols *symbols, const char *path) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    for (struct file *file = symbols->files; file; file = file->next)
        if (strcmp(file->path, path) == 0)
            return file;
    struct file *file = memory_alloc(1, sizeof *file);
    *file = (struct file){.next = symbols->files, .path = str_copy(path)};
    symbols->files = file;
    if (stat(path, &file->status) == 0 && S_ISREG(file->status.st_mode))
        file->session = dwfl_begin(&callbacks);
    if (file->session) {
        file->module = dwfl_report_elf(file->session, path, path, -1, 0, true);
        dwfl_report_end(file->session, NULL, NULL);
    }
    return file;
}

static bool is_same_build(const struct file *file, const struct ledger_module *module) {
    const unsigned char *id;
    GElf_Addr address;
    int size = dwfl_module_build_id(file->module, &id, &address);
    if (module->build_id_size)
        return size >= module->build_id_size &&
               memcmp(id, module->build_id, module->build_id_size) == 0;
    const struct timespec *time = &file->status.st_mtim;
    return module->file_size == (uint64_t)file->status.st_size &&
           module->file_time == (uint64_t)time->tv_sec * NS_PER_SECOND + (uint64_t)time->tv_nsec;
}

struct place {
    const char *file;
    int line;
};

// Where the frames of one address go.
struct sink {
    symbols_visitor *visit;
    void *context;
    const char *path;
};

static void add_frame(const struct sink *sink, const char *name, struct place place,
                      uint64_t offset) {
    OWNED_TEXT *bare = name ? str_format("%.*s", (int)strcspn(name, "@"), name) : NULL;
    OWNED_TEXT *demangled =
        bare && strncmp(bare, "_Z", 2) == 0 ? __cxa_demangle(bare, NULL, NULL, NULL) : NULL;
    bool known = place.line > 0;
    struct report_frame frame = {.function = str_or(demangled, bare),
                                 .file = known ? place.file : NULL,
                                 .line = known ? (uint64_t)place.line : 0,
                                 .module = sink->path,
                                 .offset = offset};
    sink->visit(&frame, sink->context);
}

static const char *name_of(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(die);
}

static struct place call_site_of(Dwarf_Die *unit, Dwarf_Die *inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files *files;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file);
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    bool listed = dwarf_getsrcfiles(unit, &files, NULL) == 0;
    return (struct place){listed ? dwarf_filesrc(files, file, NULL, NULL) : NULL, (int)line};
}

// clang writes no address index, and elfutils then finds no unit.
static bool find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Die *found, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (!unit || dwarf_haspc(unit, address - *bias) != 1)
        for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
            if (dwarf_haspc(unit, address - *bias) == 1)
                break;
    if (unit)
        *found = *unit;
    return unit != NULL;
}

// Adds the inlined calls at `address`, and returns the place in the function that holds them.
static struct place add_inlined(const struct file *file, Dwarf_Addr address,
                                const struct sink *sink) {
    struct place place = {0};
    Dwarf_Addr bias;
    Dwarf_Die unit;
    if (!find_unit(file->module, address, &unit, &bias))
        return place;
    Dwarf_Line *line = dwarf_getsrc_die(&unit, address - bias);
    if (line && dwarf_lineno(line, &place.line) == 0)
        place.file = dwarf_linesrc(line, NULL, NULL);
    Dwarf_Die *lexical = NULL;
    Dwarf_Die *nested = NULL;
    int count = dwarf_getscopes(&unit, address - bias, &lexical) > 0
                    ? dwarf_getscopes_die(lexical, &nested)
                    : 0;
    for (int i = 0; i < count && dwarf_tag(&nested[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&nested[i]) == DW_TAG_inlined_subroutine) {
            add_frame(sink, name_of(&nested[i]), place, 0);
            place = call_site_of(&unit, &nested[i]);
        }
    }
    free(lexical);
    free(nested);
    return place;
}

enum module_state symbols_resolve(struct symbols *symbols, const char *path,
                                  const struct ledger_module *module, uint64_t address,
                                  symbols_visitor *visit, void *context) {
    const struct sink sink = {.visit = visit, .context = context, .path = path};
    const struct file *file = open_file(symbols, path);
    enum module_state state = !file->module                 ? MODULE_MISSING
                              : is_same_build(file, module) ? MODULE_READ
                                                            : MODULE_CHANGED;
    const char *name = NULL;
    struct place place = {0};
    if (state == MODULE_READ) {
        // A return address may already be the next line's, or the next function's.
        GElf_Off offset;
        GElf_Sym symbol;
        name = dwfl_module_addrinfo(file->module, address - 1, &offset, &symbol, NULL, NULL, NULL);
        if (name && offset >= symbol.st_size)
            name = NULL;
        place = add_inlined(file, address - 1, &sink);
    }
    add_frame(&sink, name, place, name ? 0 : address);
    return state;
}
