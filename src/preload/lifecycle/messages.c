// Formatting takes more stack than the caller may have, so it runs on the spare stack.
#include "preload/lifecycle/messages.h"

#include "common/base/escape.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "common/os/spare_stack.h"
#include "ledger/write/warnings.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

struct message {
    unsigned destinations;
    const char *format;
    va_list args;
};

static bool is_repeat(const char *text) {
    static uint64_t *hashes;
    static size_t count, capacity;
    ASSERT_LOCKED();
    uint64_t hash = hash_bytes(0, text, strlen(text));
    for (size_t i = 0; i < count; i++)
        if (hashes[i] == hash)
            return true;
    if (count < capacity || os_grow_array((void **)&hashes, &capacity, sizeof *hashes))
        hashes[count++] = hash;
    return false;
}

// Stores a warning in the ledger, once. Returns whether it should also be printed.
static bool store_warning(const char *text, bool print) {
    bool locked = lock_reentered();
    if (!locked)
        lock_take();
    if (is_repeat(text))
        print = false;
    else if (!warnings_add(text, print))
        print = os_stderr_intact();
    if (!locked)
        lock_drop();
    return print;
}

static void format_and_send(void *argument) {
    struct message *message = argument;
    char text[LINE_BYTES];
    vsnprintf(text, sizeof text, message->format, message->args);
    bool print = (message->destinations & LOG_TO_STDERR) && os_stderr_intact();
    if (message->destinations & LOG_TO_REPORT ? store_warning(text, print) : print) {
        char line[LINE_BYTES] = "tvmem: ";
        size_t length = strlen(line);
        escape_text(line + length, sizeof line - length, text, false);
        length = strlen(line);
        line[length] = '\n';
        os_write_quietly(STDERR_FILENO, line, length + 1);
    }
}

static void deliver(unsigned destinations, const char *format, va_list args) {
    struct message message = {.destinations = destinations, .format = format};
    va_copy(message.args, args);
    spare_stack_run(format_and_send, &message);
    va_end(message.args);
}

void messages_start(void) {
    os_note_stderr();
    log_set_sink(deliver);
}
