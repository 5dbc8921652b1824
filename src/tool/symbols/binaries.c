// Files and their debug information are looked for on this machine only.
#include "tool/symbols/binaries.h"

#include "tool/model/memory.h"
#include "tool/model/str.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

struct binary {
    struct binary *next;
    char *path;
    struct stat status;
    Dwfl *session;
    Dwfl_Module *module;
};

static char *sysroot;
static char *debug_directories; // NULL for elfutils' own

void binaries_set_sysroot(const char *directory) {
    free(sysroot);
    free(debug_directories);
    sysroot = str_copy(directory);
    debug_directories = str_format(":.debug:%s/usr/lib/debug:/usr/lib/debug", directory);
}

void binaries_close(struct binaries *binaries) {
    for (struct binary *binary = binaries->first, *next; binary; binary = next) {
        next = binary->next;
        dwfl_end(binary->session);
        free(binary->path);
        free(binary);
    }
}

// The path with its first link replaced; NULL if it has none below the sysroot. An absolute link in
// a copied tree means that tree's root, not this machine's.
static char *follow_first_link(const char *path) {
    for (const char *slash = path + strlen(sysroot); *slash;) {
        const char *end = strchrnul(slash + 1, '/');
        OWNED_TEXT *link = str_format("%.*s", (int)(end - path), path);
        char target[PATH_MAX];
        ssize_t length = readlink(link, target, sizeof target);
        if (length > 0) {
            int kept = (int)(target[0] == '/' ? strlen(sysroot) : (size_t)(slash - path));
            return str_format("%.*s/%.*s%s", kept, path, (int)length, target, end);
        }
        slash = end;
    }
    return NULL;
}

static char *follow_in_sysroot(const char *path) {
    char *place = str_copy(path);
    char *next;
    for (int i = 0; i < MOST_LINKS && (next = follow_first_link(place)); i++) {
        free(place);
        place = next;
    }
    return place;
}

static struct binary *open_binary(struct binaries *binaries, const char *path, bool is_copy) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address,
                                             .debuginfo_path = &debug_directories};
    for (struct binary *binary = binaries->first; binary; binary = binary->next)
        if (strcmp(binary->path, path) == 0)
            return binary;
    unsetenv("DEBUGINFOD_URLS"); // a report must not wait for a server, or tell it what runs here
    struct binary *binary = memory_alloc(1, sizeof *binary);
    *binary = (struct binary){.next = binaries->first, .path = str_copy(path)};
    binaries->first = binary;
    OWNED_TEXT *real = is_copy ? follow_in_sysroot(path) : str_copy(path);
    if (stat(real, &binary->status) == 0 && S_ISREG(binary->status.st_mode))
        binary->session = dwfl_begin(&callbacks);
    if (binary->session) {
        binary->module = dwfl_report_elf(binary->session, real, real, -1, 0, true);
        dwfl_report_end(binary->session, NULL, NULL);
    }
    return binary;
}

static bool is_same_build(const struct binary *binary, const struct ledger_module *module,
                          bool is_copy) {
    const unsigned char *id;
    GElf_Addr address;
    int size = dwfl_module_build_id(binary->module, &id, &address);
    if (module->build_id_size)
        return size >= module->build_id_size &&
               memcmp(id, module->build_id, module->build_id_size) == 0;
    // tar and scp keep only whole seconds.
    const struct timespec *time = &binary->status.st_mtim;
    return module->file_size == (uint64_t)binary->status.st_size &&
           module->file_time / NS_PER_SECOND == (uint64_t)time->tv_sec &&
           (is_copy || module->file_time % NS_PER_SECOND == (uint64_t)time->tv_nsec);
}

enum module_state binaries_find(struct binaries *binaries, const char *path,
                                const struct ledger_module *module, Dwfl_Module **found) {
    OWNED_TEXT *in_place = sysroot ? str_format("%s/%s", sysroot, path) : NULL;
    OWNED_TEXT *at_top = sysroot ? str_format("%s/%s", sysroot, basename(path)) : NULL;
    const char *candidates[] = {in_place, at_top, path};
    enum module_state state = MODULE_MISSING;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        bool is_copy = candidates[i] != path;
        struct binary *binary =
            candidates[i] ? open_binary(binaries, candidates[i], is_copy) : NULL;
        if (!binary || !binary->module)
            continue;
        if (is_same_build(binary, module, is_copy)) {
            *found = binary->module;
            return MODULE_READ;
        }
        state = is_copy || state == MODULE_OTHER_COPY ? MODULE_OTHER_COPY : MODULE_CHANGED;
    }
    return state;
}
