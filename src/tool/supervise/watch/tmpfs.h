// The file systems whose pages are shared memory: each tmpfs, and the kernel's own for memfd,
// System V and shared anonymous mappings. Nothing here allocates.
#pragma once

#include "common/base/base.h"

#include <sys/stat.h>

enum { TMPFS_MAX_MOUNTS = 64 };

struct tmpfs {
    struct tmpfs_mount {
        uint64_t device;
        char path[256]; // empty if it is not mounted here
    } mounts[TMPFS_MAX_MOUNTS];
    size_t count;
};

// Call on a zeroed list.
void tmpfs_find_all(struct tmpfs *tmpfs);

bool tmpfs_has(const struct tmpfs *tmpfs, uint64_t device);

// Adds a tmpfs that is mounted only in the program's namespace.
void tmpfs_add(struct tmpfs *tmpfs, uint64_t device);

// The blocks in use; 0 if unknown.
uint64_t tmpfs_used(const struct tmpfs_mount *mount);

struct tmpfs_file {
    uint64_t device, inode;
    uint64_t bytes;         // allocated, which leaves out holes
    uint64_t born, changed; // in nanoseconds since 1970
};

// False unless it is a regular file. It follows a link, and never asks a file server.
bool tmpfs_stat(int folder, const char *name, struct tmpfs_file *file);

// Visits each regular file of the mount that this user can see.
typedef void tmpfs_visitor(const struct tmpfs_file *file, void *context);
void tmpfs_each_file(const struct tmpfs_mount *mount, tmpfs_visitor *visit, void *context);
