// Treats the file as hostile: nothing in it is used before it has been checked.
#include "ledger/reader.h"

#include "base/options.h"
#include "ledger/file.h"
#include "os/os.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_COUNTER ((uint64_t)1 << 56)

struct check {
    const struct ledger_header *ledger;
    uint8_t *kinds; // of the record at each multiple of 8
    bool writer_alive;
};

static bool refers_to(const struct check *check, ledger_ref ref, enum ledger_kind kind) {
    return ref % 8 == 0 && ref < check->ledger->used && check->kinds[ref / 8] == kind;
}

static bool may_refer_to(const struct check *check, ledger_ref ref, enum ledger_kind kind) {
    return !ref || refers_to(check, ref, kind);
}

#define ENDS_IN_NUL(array) (memchr(array, 0, sizeof(array)) != NULL)

static bool valid_block(const struct ledger_block *block) {
    return block->dimensions >= -1 && block->dimensions <= LEDGER_DIMENSIONS;
}

static bool valid_site(const struct check *check, const struct ledger_site *site) {
    const struct ledger_site_key *key = &site->key;
    return key->scope < check->ledger->scope_count &&
           may_refer_to(check, key->thread, RECORD_THREAD) &&
           may_refer_to(check, key->op, RECORD_TEXT) &&
           may_refer_to(check, key->native_stack, RECORD_STACK) &&
           may_refer_to(check, key->python_stack, RECORD_STACK) && valid_block(&site->largest) &&
           valid_block(&site->largest_waiting) &&
           (site->live | site->quick_live | site->charged | site->at_peak) < LARGEST_COUNTER;
}

static bool valid_stack(const struct check *check, const struct ledger_frame *frames, size_t size) {
    if (size % sizeof *frames || size / sizeof *frames > OPTIONS_MOST_FRAMES)
        return false;
    for (const struct ledger_frame *frame = frames; frame < frames + size / sizeof *frames; frame++)
        if (!(frame->function ? refers_to(check, frame->function, RECORD_TEXT) &&
                                    refers_to(check, frame->source, RECORD_TEXT)
                              : may_refer_to(check, frame->source, RECORD_MODULE)))
            return false;
    return true;
}

static bool valid_record(const struct check *check, const struct ledger_record *record) {
    const void *body = record + 1;
    const struct ledger_module *module = body;
    const struct ledger_thread *thread = body;
    switch (record->kind) {
    case RECORD_TEXT:
        return record->size && record->size <= PATH_MAX &&
               ((const char *)body)[record->size - 1] == '\0';
    case RECORD_MODULE:
        return record->size == sizeof *module && refers_to(check, module->path, RECORD_TEXT) &&
               module->build_id_size <= sizeof module->build_id;
    case RECORD_STACK:
        return valid_stack(check, body, record->size);
    case RECORD_THREAD:
        return record->size == sizeof *thread && ENDS_IN_NUL(thread->name);
    case RECORD_SITE:
        return record->size == sizeof(struct ledger_site) && valid_site(check, body);
    default:
        return false;
    }
}

static bool valid_header(const struct check *check) {
    const struct ledger_header *ledger = check->ledger;
    if (!ledger->device_count || ledger->device_count > LEDGER_DEVICES ||
        ledger->scope_count > LEDGER_SCOPES || ledger->sample_count > LEDGER_SAMPLES ||
        ledger->warning_count > LEDGER_WARNINGS || ledger->command_size >= sizeof ledger->command ||
        ledger->command[ledger->command_size] || !ENDS_IN_NUL(ledger->allocator) ||
        !ENDS_IN_NUL(ledger->workspace_allocator) || ledger->pid <= 0 ||
        (ledger->in_flight && ledger->in_flight_scope >= LEDGER_SCOPES))
        return false;
    for (uint32_t i = 0; i < ledger->warning_count; i++)
        if (!ENDS_IN_NUL(ledger->warnings[i].text))
            return false;
    for (uint32_t i = 0; i < ledger->scope_count; i++) {
        const struct ledger_scope *scope = &ledger->scopes[i];
        if (scope->device >= ledger->device_count || scope->role >= ROLE_COUNT ||
            !ENDS_IN_NUL(scope->mem_scope) || !valid_site(check, &scope->overflow))
            return false;
    }
    return true;
}

static bool check_structure(const struct check *check, struct error *error) {
    const struct ledger_header *ledger = check->ledger;
    if (!valid_header(check))
        return error_set(error, "the ledger is corrupt: its header is not valid");
    for (ledger_ref ref = sizeof *ledger; ref < ledger->used;
         ref = (ledger_ref)ledger_next(ledger, ref)) {
        const struct ledger_record *record = ledger_record_at(ledger, ref);
        if (ledger_next(ledger, ref) > ledger->used || !valid_record(check, record))
            return error_set(error, "the ledger is corrupt: the record at byte %u is not valid",
                             ref);
        check->kinds[ref / 8] = (uint8_t)record->kind;
    }
    if (ledger->finished && !ledger->in_flight && !ledger_adds_up(ledger) && !check->writer_alive)
        return error_set(error, "the ledger is corrupt: its sites do not add up to its totals");
    return true;
}

static bool read_part(FILE *stream, void *part, size_t size, struct error *error) {
    if (fread(part, 1, size, stream) == size)
        return true;
    return ferror(stream) ? error_set(error, "%s", strerror(errno))
                          : error_set(error, "the ledger is cut short");
}

static bool read_start(FILE *stream, struct ledger_header *header, struct error *error) {
    size_t magic = fread(header->magic, 1, sizeof header->magic, stream);
    if (ferror(stream))
        return error_set(error, "%s", strerror(errno));
    if (!magic || memcmp(header->magic, LEDGER_MAGIC, magic) != 0)
        return error_set(error, "not a tvmem ledger or JSON report");
    if (!read_part(stream, &header->version, sizeof header->version, error))
        return false;
    if (header->version > LEDGER_VERSION)
        return error_set(
            error, "the ledger has format version %u, from a newer tvmem; this one reads up to %d",
            header->version, LEDGER_VERSION);
    if (!read_part(stream, &header->used, sizeof *header - offsetof(struct ledger_header, used),
                   error))
        return false;
    if (header->used > LEDGER_MOST_BYTES)
        return error_set(error, "the ledger is corrupt: it claims %u bytes, which is too large",
                         header->used);
    if (!header->version || header->used < sizeof *header || header->used % 8)
        return error_set(error, "the ledger is corrupt: its header is not valid");
    return true;
}

// Holds only within the writer's pid namespace, but needs no lock: older writers took none.
static bool pid_is_writers(const struct ledger_header *ledger) {
    return ledger->pid > 0 && ledger->start_ticks &&
           os_start_ticks(ledger->pid) == ledger->start_ticks;
}

struct ledger_header *ledger_read(FILE *stream, bool *writer_alive, struct error *error) {
    bool in_use = ledger_file_in_use(fileno(stream));
    error_set(error, "out of memory");
    struct ledger_header *header = malloc(sizeof *header);
    struct ledger_header *ledger =
        header && read_start(stream, header, error) ? realloc(header, header->used) : NULL;
    if (!ledger) {
        free(header);
        return NULL;
    }
    bool alive = in_use || pid_is_writers(ledger);
    if (writer_alive)
        *writer_alive = alive;
    uint8_t *kinds = calloc(ledger->used / 8, 1);
    bool valid = kinds && read_part(stream, ledger + 1, ledger->used - sizeof *ledger, error) &&
                 check_structure(&(struct check){ledger, kinds, alive}, error);
    free(kinds);
    if (valid)
        return ledger;
    free(ledger);
    return NULL;
}

struct ledger_header *ledger_read_path(const char *path, bool *writer_alive, struct error *error) {
    FILE *stream = fopen(path, "re");
    if (!stream) {
        error_set(error, "%s", strerror(errno));
        return NULL;
    }
    struct ledger_header *ledger = ledger_read(stream, writer_alive, error);
    fclose(stream);
    return ledger;
}

uint64_t ledger_bytes_at_peak(const struct ledger_header *ledger, const struct ledger_site *site) {
    const struct ledger_device *device = &ledger->devices[ledger->scopes[site->key.scope].device];
    return site->epoch == device->epoch ? site->at_peak : site->live + site->charged;
}

void ledger_each_site(const struct ledger_header *ledger,
                      void (*visit)(const struct ledger_site *, void *), void *context) {
    LEDGER_EACH(ledger, ref, RECORD_SITE) {
        visit(ledger_body(ledger, ref), context);
    }
    for (uint32_t i = 0; i < ledger->scope_count; i++)
        visit(&ledger->scopes[i].overflow, context);
}

struct sums {
    const struct ledger_header *ledger;
    uint64_t counted[LEDGER_DEVICES], peak[LEDGER_DEVICES];
};

static void add_site(const struct ledger_site *site, void *context) {
    struct sums *sums = context;
    uint32_t device = sums->ledger->scopes[site->key.scope].device;
    sums->counted[device] += site->live + site->charged;
    sums->peak[device] += ledger_bytes_at_peak(sums->ledger, site);
}

bool ledger_adds_up(const struct ledger_header *ledger) {
    struct sums sums = {.ledger = ledger};
    ledger_each_site(ledger, add_site, &sums);
    for (uint32_t i = 0; i < ledger->device_count; i++)
        if (sums.counted[i] != ledger->devices[i].level.counted ||
            sums.peak[i] != ledger->devices[i].level.peak)
            return false;
    return true;
}
