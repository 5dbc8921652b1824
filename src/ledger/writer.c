// Maps the ledger, appends records, and copies it across a fork.
#include "ledger/writer.h"

#include "core/log.h"
#include "core/os.h"
#include "ledger/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define GROWTH_STEP (128 * KIB)
#define BYTES_UNDER_ADDRESS_LIMIT MIB

struct ledger_header *ledger;

static size_t capacity;
static bool full;
static struct ledger_file file;

// While the ledger is in a file: room for the copy that a fork needs, which must not fail.
static void *standby;

static void stamp_process(void) {
    ledger->pid = getpid();
    ledger->parent_pid = getppid();
}

bool ledger_begin(void) {
    capacity = os_limit(RLIMIT_AS) == UINT64_MAX ? LEDGER_MOST_BYTES : BYTES_UNDER_ADDRESS_LIMIT;
    struct ledger_header *header = os_map(capacity);
    if (!header)
        return false;
    madvise(header, capacity, MADV_NOHUGEPAGE);
    memcpy(header->magic, LEDGER_MAGIC, sizeof header->magic);
    header->version = LEDGER_VERSION;
    header->used = sizeof *header;
    header->command_size =
        (uint32_t)os_read_file("/proc/self/cmdline", header->command, sizeof header->command);
    ledger = header;
    stamp_process();
    return true;
}

static size_t file_size_for(size_t used) {
    return min_u64(round_up(used + used / 4, GROWTH_STEP), capacity);
}

static bool replace_mapping(void *pages) {
    return mremap(pages, capacity, capacity, MREMAP_MAYMOVE | MREMAP_FIXED, ledger) != MAP_FAILED;
}

bool ledger_publish(const char *directory, const char *pattern) {
    ledger->start_ticks = os_start_ticks(ledger->pid);
    int fd = ledger_file_create(&file, directory, pattern, ledger, ledger->used,
                                file_size_for(ledger->used));
    if (fd < 0)
        return false;
    void *spare = os_map(capacity);
    void *pages =
        spare ? mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (pages != MAP_FAILED && replace_mapping(pages))
        standby = spare;
    int error = errno;
    os_close(fd);
    if (standby) {
        madvise(standby, capacity, MADV_NOHUGEPAGE);
        return true;
    }
    if (pages != MAP_FAILED)
        os_unmap(pages, capacity);
    if (spare)
        os_unmap(spare, capacity);
    unlink(file.path);
    errno = error;
    return false;
}

const char *ledger_path(void) {
    return file.path;
}

bool ledger_published(void) {
    return standby != NULL;
}

static bool make_room(size_t end) {
    if (full)
        return false;
    if (end > capacity)
        log_warn("the ledger is full; new sites are folded into one entry per scope");
    else if (standby && end > file.size && !ledger_file_grow(&file, file_size_for(end)))
        log_warn("the ledger cannot grow (%s); new sites are folded into one entry per scope",
                 strerrordesc_np(errno));
    else
        return true;
    full = true;
    return false;
}

ledger_ref ledger_append(enum ledger_kind kind, const void *content, size_t content_size,
                         size_t size) {
    ledger_ref ref = ledger->used;
    size_t end = ref + sizeof(struct ledger_record) + round_up(size, 8);
    if (!make_room(end))
        return 0;
    *(struct ledger_record *)((char *)ledger + ref) = (struct ledger_record){kind, (uint32_t)size};
    memcpy(ledger_body(ledger, ref), content, content_size);
    __atomic_store_n(&ledger->used, (uint32_t)end, __ATOMIC_RELEASE);
    return ref;
}

bool ledger_add_warning(const char *text, bool printed) {
    if (!ledger)
        return true;
    uint32_t count = __atomic_load_n(&ledger->warning_count, __ATOMIC_ACQUIRE);
    do {
        for (uint32_t i = 0; i < count; i++) {
            const struct ledger_warning *old = &ledger->warnings[i];
            if (__atomic_load_n(&old->ready, __ATOMIC_ACQUIRE) &&
                strncmp(old->text, text, sizeof old->text - 1) == 0)
                return false;
        }
        if (count == LEDGER_WARNINGS)
            return false;
    } while (!__atomic_compare_exchange_n(&ledger->warning_count, &count, count + 1, false,
                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    struct ledger_warning *warning = &ledger->warnings[count];
    snprintf(warning->text, sizeof warning->text, "%s", text);
    warning->printed = printed;
    __atomic_store_n(&warning->ready, 1, __ATOMIC_RELEASE);
    return true;
}

void ledger_add_hook(enum ledger_hook hook) {
    if (ledger && !(__atomic_load_n(&ledger->hooks, __ATOMIC_RELAXED) & 1U << hook))
        __atomic_fetch_or(&ledger->hooks, 1U << hook, __ATOMIC_RELAXED);
}

void ledger_before_fork(void) {
    if (standby)
        memcpy(standby, ledger, ledger->used);
}

void ledger_after_fork(bool child) {
    if (!child) {
        if (standby)
            madvise(standby, round_up(ledger->used, PAGE_BYTES), MADV_DONTNEED);
        return;
    }
    if (standby)
        replace_mapping(standby);
    standby = NULL;
    full = false;
    ledger->forked = 1;
    ledger->finished = 0;
    stamp_process();
}
