// Works on this process's own environment, which the program then inherits.
#include "tool/supervise/preload.h"

#include "common/base/options.h"
#include "common/os/os.h"
#include "config.h"
#include "ledger/format/notes.h"
#include "tool/cli.h"
#include "tool/model/str.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEPARATORS " :"

static char *outer, *directory;

const char *preload_library(bool host) {
    static char path[PATH_MAX];
    const char *name = host ? OPTIONS_HOST_LIBRARY : OPTIONS_LIBRARY;
    OWNED_TEXT *self = realpath("/proc/self/exe", NULL);
    if (!self)
        cli_fail("cannot tell where tvmem is installed: /proc/self/exe: %s", strerror(errno));
    *strrchr(self, '/') = '\0';
    OWNED_TEXT *built = str_format("%s/%s", self, name);
    OWNED_TEXT *installed = TVMEM_LIBDIR[0] == '/'
                                ? str_format(TVMEM_LIBDIR "/%s", name)
                                : str_format("%s/../" TVMEM_LIBDIR "/%s", self, name);
    if (!realpath(built, path) && !realpath(installed, path))
        cli_fail("cannot find the library: there is neither %s nor %s", built, installed);
    return path;
}

void preload_remove_directory(void) {
    if (!directory)
        return;
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    rmdir(directory);
    rmdir(outer);
}

static bool is_open_to_all(const char *path) {
    OWNED_TEXT *real = realpath(path, NULL);
    struct stat status;
    for (char *slash; real && (slash = strrchr(real, '/')); *slash = '\0')
        if (stat(real, &status) != 0 || !(status.st_mode & S_IXOTH))
            return false;
    return real != NULL;
}

// A worker may change its user, so the directory is writable by all. But only the run knows its
// random name, since the directory around it cannot be listed.
static void make_directory(const char *parent) {
    enum { LONGEST_PARENT = NOTES_DIRECTORY_BYTES - 64 };
    if (!parent || parent[0] != '/' || strpbrk(parent, SEPARATORS "$") ||
        strlen(parent) > LONGEST_PARENT)
        return;
    OWNED_TEXT *around = str_format("%s/tvmem-XXXXXX", parent);
    if (!mkdtemp(around))
        return;
    OWNED_TEXT *name = NULL;
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) == 0)
        name = str_format("%s/%016" PRIx64 "%016" PRIx64, around, secret[0], secret[1]);
    if (!name || mkdir(name, S_IRWXU) != 0) {
        rmdir(around);
        return;
    }
    chmod(name, S_ISVTX | S_IRWXU | S_IWGRP | S_IXGRP | S_IWOTH | S_IXOTH);
    chmod(around, S_IRWXU | S_IXGRP | S_IXOTH);
    outer = str_copy(around);
    directory = str_copy(name);
    atexit(preload_remove_directory);
    setenv(OPTIONS_RUN_VARIABLE, directory, true);
}

// The processes map this file. A store to a hole would fault on a full disk, so its bytes are
// written out. If they do not fit, no file is left.
static void make_counts_file(void) {
    struct notes_counts none = {0};
    OWNED_TEXT *path = str_format("%s/" NOTES_COUNTS_FILE, directory);
    int fd =
        os_limit(RLIMIT_FSIZE) >= sizeof none ? os_open(path, O_WRONLY | O_CREAT | O_EXCL) : -1;
    if (fd < 0)
        return;
    if (!os_write(fd, &none, sizeof none))
        unlink(path);
    close(fd);
}

const char *preload_directory(void) {
    if (directory)
        return directory;
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; !directory && geteuid() == 0 && i < COUNT_OF(parents); i++)
        if (parents[i] && is_open_to_all(parents[i]))
            make_directory(parents[i]);
    for (size_t i = 0; !directory && i < COUNT_OF(parents); i++)
        make_directory(parents[i]);
    if (directory)
        make_counts_file();
    return directory;
}

// LD_PRELOAD has no quoting, so a path with a space or a colon goes through a link.
static void add_library(FILE *list, const char *path) {
    static unsigned links;
    if (!path)
        return;
    if (!strpbrk(path, SEPARATORS "$")) {
        fprintf(list, ":%s", path);
        return;
    }
    OWNED_TEXT *link =
        preload_directory() ? str_format("%s/library%u.so", directory, links++) : NULL;
    if (!link || symlink(path, link) != 0)
        cli_fail(
            "cannot preload %s: its path has a space, colon or '$', and no link to it can be made",
            path);
    fprintf(list, ":%s", link);
}

// ASan aborts unless its runtime is the first library loaded, and a preloaded one comes before it.
static void set_sanitizer_options(bool preloading) {
    static bool known;
    static char *inherited;
    if (!known && getenv("ASAN_OPTIONS"))
        inherited = str_copy(getenv("ASAN_OPTIONS"));
    known = true;
    OWNED_TEXT *relaxed = str_format("verify_asan_link_order=0%s%s", inherited ? ":" : "",
                                     inherited ? inherited : "");
    if (preloading || inherited)
        setenv("ASAN_OPTIONS", preloading ? relaxed : inherited, true);
    else
        unsetenv("ASAN_OPTIONS");
}

static bool is_sanitizer(const char *path) {
    return fnmatch("lib@(asan|hwasan|lsan|tsan|clang_rt)[.-]*", basename(path), FNM_EXTMATCH) == 0;
}

static bool is_tvmem_library(const char *path) {
    return strcmp(basename(path), OPTIONS_LIBRARY) == 0 ||
           strcmp(basename(path), OPTIONS_HOST_LIBRARY) == 0;
}

// A sanitizer's runtime stays in front: behind another malloc it would check nothing.
static void add_inherited(FILE *list, const char *inherited, bool in_front) {
    OWNED_TEXT *copy = str_copy(inherited);
    bool leading = true;
    for (char *rest = copy, *entry; (entry = strsep(&rest, SEPARATORS));) {
        if (!*entry || is_tvmem_library(entry))
            continue;
        leading = leading && is_sanitizer(entry);
        if (leading == in_front)
            fprintf(list, ":%s", entry);
    }
}

void preload_set(const char *library, const char *allocator) {
    static char *inherited;
    if (!inherited)
        inherited = str_copy(getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "");
    struct buffer buffer;
    FILE *list = buffer_open(&buffer);
    add_inherited(list, inherited, true);
    add_library(list, library);
    add_library(list, allocator);
    add_inherited(list, inherited, false);
    OWNED_TEXT *value = buffer_take(&buffer);
    if (*value)
        setenv("LD_PRELOAD", value + 1, true);
    else
        unsetenv("LD_PRELOAD");
    set_sanitizer_options(library || allocator);
}

void preload_set_output(const char *parent, const char *pattern) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (const char *c = parent; *pattern != '/' && *c; c++)
        fprintf(out, "%c%s", *c, *c == '%' ? "%" : "");
    fprintf(out, "%s%s", *pattern == '/' ? "" : "/", pattern);
    OWNED_TEXT *value = buffer_take(&buffer);
    setenv("TVMEM_OUT", value, true);
}
