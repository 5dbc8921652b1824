// Names, creates and grows a ledger's file. It never writes to an existing file other than its own.
#pragma once

#include "common/base/base.h"

#include <linux/limits.h>
#include <sys/types.h>

struct ledger_file {
    char path[PATH_MAX];
    dev_t device;
    ino_t inode;
    size_t size;
};

// Expands %p, %e and %% in `pattern`, and puts `directory` before a relative one. Attempt 1 adds
// the pid before the extension, and later attempts their number too. False if it does not fit.
bool ledger_file_name(char path[PATH_MAX], const char *directory, const char *pattern,
                      const char *program, uint64_t attempt);

// Creates a file of `size` bytes that starts with `content`. It takes the plain name if that is
// free, and otherwise the name of a later attempt. Returns an open descriptor, or -1 with errno
// set.
int ledger_file_create(struct ledger_file *file, const char *directory, const char *pattern,
                       const void *content, size_t content_size, size_t size);

// Does any process still have the descriptor that ledger_file_create returned for this file, or a
// mapping of it? Takes no lock. Overlayfs drops the lock of a mapping, so false proves nothing.
bool ledger_file_in_use(int fd);

// Takes the lock that keeps two tools from editing the file at once, waiting for it if necessary.
// Closing the file releases it.
void ledger_file_lock_for_edit(int fd);

// Returns false with errno set.
bool ledger_file_grow(struct ledger_file *file, size_t size);

// Does the file start as a ledger does? It must be a regular file, or the read may block.
bool ledger_file_has_magic(const char *path);

// If the file still looks like a ledger, adds ".incomplete" to its name, so that `tvmem check`
// cannot pass on its figures. Needs a deep stack.
void ledger_file_set_aside(const struct ledger_file *file);
