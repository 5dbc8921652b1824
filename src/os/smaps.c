// An entry is a heading and then lines of sizes. Of those that are needed, "Anonymous" comes last.
#include "os/smaps.h"

#include "os/os.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct reader {
    void (*visit)(const struct smaps_entry *, void *);
    void *context;
    struct smaps_entry entry;
    char name[PATH_MAX];
};

// Such as "7f00-7f20 r-xp 00000000 08:01 1234   /usr/lib/libc.so.6".
static void read_heading(struct reader *reader, char *line) {
    struct smaps_entry *entry = &reader->entry;
    *entry = (struct smaps_entry){.name = reader->name};
    entry->start = strtoull(line, &line, 16);
    entry->end = strtoull(line + 1, &line, 16);
    entry->accessible = strncmp(line, " ---", strlen(" ---")) != 0;
    strtoull(line + strlen(" r-xp"), &line, 16); // the offset
    entry->device = strtoull(line, &line, 16) << 32;
    entry->device |= strtoull(line + 1, &line, 16);
    entry->inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    size_t length = strnlen(line, sizeof reader->name - 1);
    memcpy(reader->name, line, length);
    reader->name[length] = '\0';
}

static bool read_size(const char *line, const char *key, uint64_t *bytes) {
    if (line[0] != key[0] || strncmp(line, key, strlen(key)) != 0)
        return false;
    *bytes = strtoull(line + strlen(key), NULL, 10) * KIB;
    return true;
}

static void read_line(struct reader *reader, char *line) {
    if (line[0] < 'A' || line[0] > 'Z')
        read_heading(reader, line);
    else if (read_size(line, "Anonymous:", &reader->entry.anonymous))
        reader->visit(&reader->entry, reader->context);
    else
        read_size(line, "Rss:", &reader->entry.rss);
}

bool smaps_each(void (*visit)(const struct smaps_entry *, void *), void *context) {
    struct reader reader = {.visit = visit, .context = context};
    char text[8 * PATH_MAX]; // the kernel writes a line break in a path as four characters
    int fd = os_open("/proc/thread-self/smaps", O_RDONLY);
    if (fd < 0)
        return false;
    size_t kept = 0; // the start of a line that the last read cut
    for (long size; (size = syscall(SYS_read, fd, text + kept, sizeof text - kept)) > 0;) {
        char *line = text;
        char *end = text + kept + size;
        for (char *line_end; (line_end = memchr(line, '\n', (size_t)(end - line)));
             line = line_end + 1) {
            *line_end = '\0';
            read_line(&reader, line);
        }
        kept = (size_t)(end - line);
        memmove(text, line, kept);
    }
    os_close(fd);
    return true;
}
