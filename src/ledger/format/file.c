// The ledger's file. Disk space is allocated before it is mapped, since a store into a hole on a
// full disk raises SIGBUS.
#include "ledger/format/file.h"

#include "common/os/os.h"
#include "ledger/format/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// The locks are on bytes past any content, since some network file systems enforce locks on reads
// and writes.
#define LOCKED_BYTE LEDGER_MAX_BYTES

enum { LONGEST_STRIDE = 1 << 20 }; // so that no set of names can make an attempt overflow

static bool append(char path[PATH_MAX], const char *text, size_t size) {
    size_t length = strlen(path);
    if (length + size >= PATH_MAX)
        return false;
    memcpy(path + length, text, size);
    path[length + size] = '\0';
    return true;
}

static bool expand(char path[PATH_MAX], const char *from, const char *to, const char *program,
                   const char *pid) {
    for (const char *c = from; c < to; c++) {
        const char *text = NULL;
        if (*c == '%' && c + 1 < to)
            text = c[1] == 'p' ? pid : c[1] == 'e' ? program : c[1] == '%' ? "%" : NULL;
        if (!append(path, text ? text : c, text ? strlen(text) : 1))
            return false;
        c += text != NULL;
    }
    return true;
}

bool ledger_file_name(char path[PATH_MAX], const char *directory, const char *pattern,
                      const char *program, uint64_t attempt) {
    char pid[16];
    char tag[48] = "";
    snprintf(pid, sizeof pid, "%d", getpid());
    if (attempt)
        snprintf(tag, sizeof tag, attempt == 1 ? ".%s" : ".%s-%" PRIu64, pid, attempt);
    const char *name = basename(pattern);
    const char *end = name + strlen(name);
    const char *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : end;
    path[0] = '\0';
    if (pattern[0] != '/' && !(append(path, directory, strlen(directory)) && append(path, "/", 1)))
        return false;
    return expand(path, pattern, extension, program, pid) && append(path, tag, strlen(tag)) &&
           expand(path, extension, end, program, pid);
}

static bool claim(int fd, size_t from, size_t size) {
    int error = size > os_limit(RLIMIT_FSIZE) ? EFBIG : EINTR;
    while (error == EINTR)
        error = posix_fallocate(fd, (off_t)from, (off_t)(size - from));
    errno = error;
    return !error;
}

// The lock belongs to the open file description, so a mapping keeps it until exit or exec. It is a
// shared lock because the writer opens the file twice. If locking fails, readers can still check
// the pid.
static void mark_in_use(int fd) {
    struct flock lock = {.l_type = F_RDLCK, .l_start = LOCKED_BYTE, .l_len = 1};
    fcntl(fd, F_OFD_SETLK, &lock);
}

bool ledger_file_in_use(int fd) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCKED_BYTE, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void ledger_file_lock_for_edit(int fd) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCKED_BYTE + 1, .l_len = 1};
    while (fcntl(fd, F_OFD_SETLKW, &lock) != 0 && errno == EINTR) {
    }
}

// With `unnamed`, the file is complete before it gets a name, so that a kill never leaves half a
// ledger. Not every file system can do that. Neither linkat nor O_EXCL follows a symbolic link at
// the new name.
static int create(char *path, const void *content, size_t content_size, size_t size, bool unnamed) {
    char *slash = strrchr(path, '/');
    if (unnamed)
        *slash = '\0';
    int fd = os_open(*path ? path : "/", unnamed ? O_RDWR | O_TMPFILE : O_RDWR | O_CREAT | O_EXCL);
    *slash = '/';
    if (fd < 0)
        return -1;
    mark_in_use(fd);
    char handle[48];
    snprintf(handle, sizeof handle, "/proc/thread-self/fd/%d", fd);
    if (claim(fd, 0, size) && os_write(fd, content, content_size) &&
        (!unnamed || linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0))
        return fd;
    int error = errno;
    if (!unnamed)
        unlink(path);
    os_close(fd);
    errno = error;
    return -1;
}

// Returns -1, with errno set, unless the path still names this ledger.
static int reopen(const struct ledger_file *file) {
    int fd = os_open(file->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && status.st_dev == file->device && status.st_ino == file->inode))
        return fd;
    os_close(fd);
    errno = ESTALE;
    return -1;
}

// Prefers a descriptor opened by name: `tvmem top PID` looks for that name among the mappings.
static int identify(struct ledger_file *file, int fd, size_t size) {
    struct stat status = {0};
    fstat(fd, &status);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->size = size;
    int named = reopen(file);
    if (named < 0)
        return fd;
    mark_in_use(named);
    os_close(fd);
    return named;
}

struct naming {
    char *path; // overwritten by each probe
    const char *directory, *pattern, *program;
};

// A name that cannot be checked counts as free. The attempt to create it then reports the error.
static bool is_taken(const struct naming *naming, uint64_t attempt) {
    struct stat status;
    return ledger_file_name(naming->path, naming->directory, naming->pattern, naming->program,
                            attempt) &&
           lstat(naming->path, &status) == 0;
}

// A container's program has the same pid at every start, so a long series of consecutive attempts
// can be taken. An exponential search gets past the end of the series, and a binary search finds
// it.
static uint64_t free_attempt(const struct naming *naming, uint64_t first) {
    uint64_t low = first; // the attempt before it is taken
    uint64_t high = first;
    for (uint64_t stride = 1; is_taken(naming, high);
         stride = min_u64(2 * stride, LONGEST_STRIDE)) {
        low = high + 1;
        high += stride;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (is_taken(naming, middle))
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

int ledger_file_create(struct ledger_file *file, const char *directory, const char *pattern,
                       const void *content, size_t content_size, size_t size) {
    char program[64];
    snprintf(program, sizeof program, "%s", program_invocation_short_name);
    const struct naming naming = {file->path, directory, pattern, program};
    for (uint64_t attempt = 0;; attempt++) { // repeats when another process takes the name first
        attempt = free_attempt(&naming, attempt);
        if (!ledger_file_name(file->path, directory, pattern, program, attempt)) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int fd = create(file->path, content, content_size, size, true);
        if (fd < 0 && errno != EEXIST)
            fd = create(file->path, content, content_size, size, false);
        if (fd < 0 && errno == EEXIST)
            continue;
        return fd < 0 ? fd : identify(file, fd, size);
    }
}

// No descriptor stays open between calls: programs close descriptors that they do not know.
bool ledger_file_grow(struct ledger_file *file, size_t size) {
    int fd = reopen(file);
    if (fd < 0)
        return false;
    bool grown = claim(fd, file->size, size);
    int error = errno;
    os_close(fd);
    errno = error;
    if (grown)
        file->size = size;
    return grown;
}

bool ledger_file_has_magic(const char *path) {
    char start[sizeof LEDGER_MAGIC];
    return os_read_file(path, start, sizeof start) && strcmp(start, LEDGER_MAGIC) == 0;
}

void ledger_file_set_aside(const struct ledger_file *file) {
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s.incomplete", file->path);
    int fd = reopen(file);
    if (fd < 0)
        return;
    os_close(fd);
    if (ledger_file_has_magic(file->path))
        rename(file->path, name);
}
