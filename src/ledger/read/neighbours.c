// A ledger can have any name, so the start of every file of a fitting size is read.
#include "ledger/read/neighbours.h"

#include "ledger/read/reader.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

uint64_t neighbours_run_of(const char *path) {
    struct stat status;
    struct ledger_header header;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size < sizeof header || (size_t)status.st_size > LEDGER_MOST_BYTES)
        return 0;
    struct error error;
    FILE *stream = ledger_open_regular(path, O_RDONLY, &error);
    if (!stream)
        return 0;
    bool read = fread(&header, sizeof header, 1, stream) == 1;
    fclose(stream);
    bool has_run = read && memcmp(header.magic, LEDGER_MAGIC, sizeof header.magic) == 0 &&
                   header.version == LEDGER_VERSION &&
                   header.size >= LEDGER_THROUGH(struct ledger_header, watched);
    return has_run ? header.run : 0;
}

void neighbours_each(const char *folder, uint64_t run, neighbours_visitor *visit, void *context) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s%s", folder, entries[i]->d_name) < PATH_MAX &&
            neighbours_run_of(path) == run)
            visit(path, context);
        free(entries[i]);
    }
    free(entries);
}
