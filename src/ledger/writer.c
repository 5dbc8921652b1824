// Maps the ledger, appends records, and copies it across a fork. It takes only the address space
// that it uses, since the program may limit or lock that at any time.
#include "ledger/writer.h"

#include "base/log.h"
#include "ledger/file.h"
#include "os/os.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define GROWTH_STEP (128 * KIB)
#define RETRY_NS (100 * NS_PER_MS)

struct ledger_header *ledger;

static size_t mapped;
static struct ledger_file file;

// While the ledger is in a file: room for the copy that a fork needs, which must not fail.
static void *standby;
static size_t standby_size;

// After it has failed to grow, nothing is appended until ledger_retry succeeds.
static atomic_bool stalled;
static _Atomic uint64_t retry_time;
static size_t wanted_end;

static void stamp_process(void) {
    ledger->pid = getpid();
    ledger->parent_pid = getppid();
}

bool ledger_begin(void) {
    struct ledger_header *header = os_map_apart(GROWTH_STEP);
    if (!header)
        return false;
    mapped = GROWTH_STEP;
    memcpy(header->magic, LEDGER_MAGIC, sizeof header->magic);
    header->version = LEDGER_VERSION;
    header->used = sizeof *header;
    header->command_size =
        (uint32_t)os_read_file("/proc/self/cmdline", header->command, sizeof header->command);
    ledger = header;
    stamp_process();
    return true;
}

static bool replace_mapping(void *pages) {
    return os_move(pages, mapped, ledger);
}

bool ledger_publish(const char *directory, const char *pattern) {
    ledger->start_ticks = os_start_ticks(0);
    int fd = ledger_file_create(&file, directory, pattern, ledger, ledger->used, mapped);
    if (fd < 0)
        return false;
    void *spare = os_map(mapped);
    void *pages = spare ? os_map_file(fd, mapped) : NULL;
    if (pages && replace_mapping(pages))
        standby = spare;
    int error = errno;
    os_close(fd);
    standby_size = mapped;
    if (standby)
        return true;
    if (pages)
        os_unmap(pages, mapped);
    if (spare)
        os_unmap(spare, mapped);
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

// Under a limit, the ledger may take only a small part of what the program is allowed.
static size_t capacity(void) {
    uint64_t limit = min_u64(os_limit(RLIMIT_AS), os_limit(RLIMIT_DATA));
    return min_u64(LEDGER_MOST_BYTES, max_u64(MIB, round_up(limit / 256, GROWTH_STEP)));
}

static bool grow_standby(size_t size) {
    void *larger = os_resize(standby, standby_size, size, true);
    if (!larger)
        return false;
    standby = larger;
    standby_size = size;
    return true;
}

// Returns 0 or an errno.
static int grow(size_t end) {
    int saved = errno;
    size_t size = min_u64(round_up(end + end / 4, GROWTH_STEP), capacity());
    errno = ENOMEM;
    bool grown = size >= end &&
                 (!standby ||
                  ((file.size >= size || ledger_file_grow(&file, size)) && grow_standby(size))) &&
                 os_resize(ledger, mapped, size, false);
    int error = grown ? 0 : errno;
    errno = saved;
    if (grown)
        mapped = size;
    // A program that is out of descriptors may free one at any moment, and asking costs little.
    retry_time = error == EMFILE || error == ENFILE ? 0 : os_now() + RETRY_NS;
    return error;
}

static bool make_room(size_t end) {
    if (stalled)
        return false;
    int error = end > mapped ? grow(end) : 0;
    if (!error)
        return true;
    stalled = true;
    wanted_end = end;
    if (end > capacity())
        log_warn("the ledger is full; new sites are folded into one entry per scope");
    else
        log_warn("the ledger cannot grow (%s); until it can, new sites are folded into one entry "
                 "per scope",
                 strerrordesc_np(error));
    return false;
}

bool ledger_stalled(void) {
    return atomic_load_explicit(&stalled, memory_order_relaxed);
}

bool ledger_retry_due(void) {
    return os_now() >= retry_time;
}

bool ledger_retry(void) {
    if (!stalled || grow(wanted_end))
        return false;
    stalled = false;
    return true;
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

static void add_to_header(const char *text, bool printed) {
    struct ledger_warning *warning = &ledger->warnings[ledger->warning_count];
    snprintf(warning->text, sizeof warning->text, "%s", text);
    warning->printed = printed;
    warning->ready = 1;
    __atomic_store_n(&ledger->warning_count, ledger->warning_count + 1, __ATOMIC_RELEASE);
}

// The header's last place is kept for saying that a record had no room.
bool ledger_add_warning(const char *text, bool printed) {
    if (ledger->warning_count < LEDGER_WARNINGS - 1) {
        add_to_header(text, printed);
        return true;
    }
    char body[2 + sizeof ledger->warnings->text] = {'\0', printed ? LEDGER_WARNING_PRINTED
                                                                  : LEDGER_WARNING_UNPRINTED};
    snprintf(body + 2, sizeof body - 2, "%s", text);
    size_t size = 2 + strlen(body + 2) + 1;
    if (ledger_append(RECORD_TEXT, body, size, size))
        return true;
    if (ledger->warning_count < LEDGER_WARNINGS)
        add_to_header("further warnings had no room here, and went to standard error alone", false);
    return false;
}

void ledger_add_hook(enum ledger_hook hook) {
    if (ledger && !(__atomic_load_n(&ledger->hooks, __ATOMIC_RELAXED) & 1U << hook))
        __atomic_fetch_or(&ledger->hooks, 1U << hook, __ATOMIC_RELAXED);
}

// Other threads go on counting their small workspace. The child does not have those threads.
__attribute__((no_sanitize("thread"))) void ledger_before_fork(void) {
    if (standby)
        memcpy(standby, ledger, ledger->used);
}

ptrdiff_t ledger_after_fork(bool child) {
    ptrdiff_t moved = 0;
    if (!child) {
        if (standby)
            os_discard(standby, round_up(ledger->used, PAGE_BYTES));
        return moved;
    }
    if (standby && !replace_mapping(standby)) {
        moved = (char *)standby - (char *)ledger;
        os_unmap(ledger, mapped);
        ledger = standby;
    }
    standby = NULL;
    retry_time = 0;
    ledger->forked = 1;
    ledger->finished = 0;
    stamp_process();
    return moved;
}
