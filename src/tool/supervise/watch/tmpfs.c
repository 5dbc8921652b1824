// The mounts come from /proc/self/mountinfo, and the kernel's own device from a memfd.
#include "tool/supervise/watch/tmpfs.h"

#include "common/os/os.h"
#include "common/os/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum { SECTOR_BYTES = 512, MAX_DEPTH = 24 };

static struct tmpfs_mount *find_or_add(struct tmpfs *tmpfs, uint64_t device) {
    for (size_t i = 0; i < tmpfs->count; i++)
        if (tmpfs->mounts[i].device == device)
            return &tmpfs->mounts[i];
    if (tmpfs->count == TMPFS_MAX_MOUNTS)
        return NULL;
    tmpfs->mounts[tmpfs->count].device = device;
    return &tmpfs->mounts[tmpfs->count++];
}

void tmpfs_add(struct tmpfs *tmpfs, uint64_t device) {
    find_or_add(tmpfs, device);
}

// The kernel writes a blank or a backslash in a path as three octal digits.
static void unescape(char *path) {
    for (const char *from = path; (*path = *from); path++) {
        bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        if (is_escape)
            *path = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
        from += is_escape ? 4 : 1;
    }
}

// Such as "27 25 0:24 / /dev/shm rw,relatime - tmpfs tmpfs rw".
static bool add_mount(char *line, void *tmpfs) {
    if (!strstr(line, " - tmpfs "))
        return true;
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line)
        return true;
    char *minor;
    unsigned major = (unsigned)strtoul(fields[2], &minor, 10);
    unescape(fields[4]);
    struct tmpfs_mount *mount =
        find_or_add(tmpfs, makedev(major, (unsigned)strtoul(minor + 1, NULL, 10)));
    if (mount && !mount->path[0] && access(fields[4], R_OK | X_OK) == 0)
        snprintf(mount->path, sizeof mount->path, "%s", fields[4]);
    return true;
}

void tmpfs_find_all(struct tmpfs *tmpfs) {
    int fd = memfd_create("tvmem", MFD_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        tmpfs_add(tmpfs, status.st_dev);
    if (fd >= 0)
        close(fd);
    proc_each_piece(0, "mountinfo", '\n', add_mount, tmpfs);
}

bool tmpfs_has(const struct tmpfs *tmpfs, uint64_t device) {
    for (size_t i = 0; i < tmpfs->count; i++)
        if (tmpfs->mounts[i].device == device)
            return true;
    return false;
}

uint64_t tmpfs_used(const struct tmpfs_mount *mount) {
    struct statfs system;
    return statfs(mount->path, &system) == 0 ? system.f_blocks - system.f_bfree : 0;
}

static uint64_t time_of(struct statx_timestamp time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

// Returns the file's type, as in st_mode, or 0. Before Linux 5.18 tmpfs keeps no birth time.
static unsigned describe(int folder, const char *name, int flags, struct tmpfs_file *file) {
    struct statx status;
    if (statx(folder, name, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
              STATX_TYPE | STATX_INO | STATX_BLOCKS | STATX_CTIME | STATX_BTIME, &status) != 0)
        return 0;
    *file = (struct tmpfs_file){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .bytes = status.stx_blocks * SECTOR_BYTES,
        .born = time_of(status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime),
        .changed = time_of(status.stx_ctime)};
    return status.stx_mode & S_IFMT;
}

bool tmpfs_stat(int folder, const char *name, struct tmpfs_file *file) {
    return describe(folder, name, 0, file) == S_IFREG;
}

struct walk {
    uint64_t device;
    tmpfs_visitor *visit;
    void *context;
    unsigned depth;
};

static void visit_entry(int folder, const char *name, void *context) {
    struct walk *walk = context;
    struct tmpfs_file file;
    unsigned type = describe(folder, name, AT_SYMLINK_NOFOLLOW, &file);
    if (!type || file.device != walk->device)
        return;
    if (type == S_IFREG)
        walk->visit(&file, walk->context);
    int inner = type == S_IFDIR && walk->depth < MAX_DEPTH
                    ? openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                    : -1;
    if (inner < 0)
        return;
    walk->depth++;
    proc_each_entry(inner, visit_entry, walk);
    walk->depth--;
    os_close(inner);
}

void tmpfs_each_file(const struct tmpfs_mount *mount, tmpfs_visitor *visit, void *context) {
    visit_entry(AT_FDCWD, mount->path, &(struct walk){mount->device, visit, context, 0});
}
