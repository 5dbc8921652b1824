// Parses /proc/PID/smaps. An entry is a heading, then lines of sizes, and last its flags.
#include "common/os/smaps.h"

#include "common/os/proc.h"

#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

struct reader {
    smaps_visitor *visit;
    void *context;
    struct smaps_entry entry;
    char name[PATH_MAX];
};

// Such as "7f00-7f20 r-xp 00000000 08:01 1234   /usr/lib/libc.so.6".
struct smaps_entry smaps_parse_heading(char *line) {
    struct smaps_entry entry = {0};
    entry.start = strtoull(line, &line, 16);
    entry.end = strtoull(line + 1, &line, 16);
    entry.accessible = strncmp(line, " ---", strlen(" ---")) != 0;
    strtoull(line + strlen(" r-xp"), &line, 16); // the offset
    unsigned major = (unsigned)strtoul(line, &line, 16);
    entry.device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
    entry.inode = strtoull(line, &line, 10);
    entry.name = line + strspn(line, " ");
    return entry;
}

bool smaps_is_shared_memory(const char *name) {
    static const char *const starts[] = {"/dev/zero", "[anon_shmem", "/SYSV",
                                         "/memfd:", "/dev/shm/"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void read_heading(struct reader *reader, char *line) {
    reader->entry = smaps_parse_heading(line);
    size_t length = strnlen(reader->entry.name, sizeof reader->name - 1);
    memcpy(reader->name, reader->entry.name, length);
    reader->name[length] = '\0';
    reader->entry.name = reader->name;
}

static bool read_size(const char *line, const char *key, uint64_t *bytes) {
    if (line[0] != key[0] || strncmp(line, key, strlen(key)) != 0)
        return false;
    *bytes = strtoull(line + strlen(key), NULL, 10) * KIB;
    return true;
}

static void finish_entry(struct reader *reader) {
    if (reader->entry.name)
        reader->visit(&reader->entry, reader->context);
}

static bool read_line(char *line, void *context) {
    struct reader *reader = context;
    struct smaps_entry *entry = &reader->entry;
    if (line[0] < 'A' || line[0] > 'Z') {
        finish_entry(reader);
        read_heading(reader, line);
    } else if (line[0] == 'V' && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
        entry->no_huge_pages = strstr(line, " nh");
        entry->no_reserve = strstr(line, " nr");
        entry->has_guard = strstr(line, " gu");
    } else {
        read_size(line, "Anonymous:", &entry->anonymous);
        read_size(line, "Rss:", &entry->rss);
        read_size(line, "Pss:", &entry->pss);
        read_size(line, "Private_Clean:", &entry->private_clean);
        read_size(line, "Private_Dirty:", &entry->private_dirty);
    }
    return true;
}

bool smaps_each_of(pid_t pid, smaps_visitor *visit, void *context) {
    struct reader reader = {.visit = visit, .context = context};
    char text[8 * PATH_MAX]; // the kernel writes a line break in a path as four characters
    bool is_read = proc_each_piece_in(text, sizeof text, pid, "smaps", '\n', read_line, &reader);
    finish_entry(&reader);
    return is_read;
}

bool smaps_each(smaps_visitor *visit, void *context) {
    return smaps_each_of(0, visit, context);
}
