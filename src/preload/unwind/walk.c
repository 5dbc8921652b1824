// Applies one frame layout after another, checking each address before reading it. A stack may end
// in garbage: a hand-written coroutine has no outermost frame, only what its memory held before.
#include "preload/unwind/walk.h"

#include "common/base/hash.h"
#include "common/os/machine.h"
#include "common/os/os.h"
#include "preload/unwind/frame_layout.h"

#include <pthread.h>
#include <sys/auxv.h>

// These functions read other functions' frames, which a sanitizer may have poisoned.
#define READS_FRAMES __attribute__((no_sanitize("address", "thread")))

// The thread's own stack is found without pthread_getattr_np, which calls malloc and reads /proc.
// Its top is known: glibc puts a thread's descriptor there, and the kernel puts the auxiliary
// vector above the main thread's stack. The stack is whatever can be read from there downward, as
// far as a guard page or a gap.
#define MAX_STACK_BYTES GIB

static pthread_t main_thread;
static THREAD_LOCAL uintptr_t top, confirmed; // everything between the two can be read
static THREAD_LOCAL uintptr_t outside;        // nothing at or below this is on the stack

void walk_prepare(void) {
    main_thread = pthread_self();
}

NOINLINE static void extend_own_stack(uintptr_t stack_pointer) {
    if (!top) {
        bool is_main = pthread_equal(pthread_self(), main_thread);
        top = is_main ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
        confirmed = os_round_down_to_page(top);
        outside = excess(top, MAX_STACK_BYTES);
    }
    uintptr_t page = os_round_down_to_page(stack_pointer);
    if (page >= confirmed || stack_pointer <= outside)
        return;
    // Reading into a gap would make the kernel grow the main thread's stack.
    if (os_mapped(page, confirmed - page))
        while (confirmed > page && os_readable(confirmed - os_page_bytes()))
            confirmed -= os_page_bytes();
    if (confirmed > page)
        outside = page + os_page_bytes() - 1;
}

bool walk_own_stack_holds(uintptr_t address) {
    return address >= confirmed && address < top && top - address >= sizeof(uintptr_t);
}

bool walk_own_stack_reaches(uintptr_t stack_pointer) {
    if (UNLIKELY(!top || (stack_pointer < confirmed && stack_pointer > outside)))
        extend_own_stack(stack_pointer);
    return walk_own_stack_holds(stack_pointer);
}

enum { MAX_SKIPPED = 64 };

struct cursor {
    struct walk_origin frame;
    bool interrupted;           // by a signal, so the address is that of the instruction itself
    uintptr_t link_register_at; // where the signal saved it, if `interrupted`

    // A saved frame pointer is read only if a frame needs it. Most code uses that register for
    // other values, which would keep traces from matching.
    uintptr_t frame_pointer_at; // 0 if it is in `frame`
    bool frame_pointer_is_origins;

    uintptr_t readable_page; // the last page off the thread's own stack that was checked
    struct walk_trace *trace;
};

static void abandon_trace(struct cursor *cursor) {
    if (cursor->trace)
        cursor->trace->origin.stack_pointer = 0;
    cursor->trace = NULL;
}

static void add_to_trace(struct cursor *cursor, uintptr_t address, uintptr_t value) {
    struct walk_trace *trace = cursor->trace;
    if (!trace)
        return;
    uintptr_t offset = address - trace->origin.stack_pointer;
    if (trace->count == WALK_TRACE_WORDS || offset > UINT32_MAX) {
        abandon_trace(cursor);
        return;
    }
    trace->words[trace->count].offset = (uint32_t)offset;
    trace->words[trace->count++].value = value;
}

READS_FRAMES static bool read_word(struct cursor *cursor, uintptr_t address, uintptr_t *value) {
    if (UNLIKELY(address % sizeof *value || !walk_own_stack_holds(address))) {
        uintptr_t page = os_round_down_to_page(address);
        abandon_trace(cursor);
        if (address % sizeof *value || !page ||
            (page != cursor->readable_page && !os_readable(address)))
            return false;
        cursor->readable_page = page;
    }
    *value = *(const uintptr_t *)address;
    add_to_trace(cursor, address, *value);
    return true;
}

static bool load_frame_pointer(struct cursor *cursor) {
    uintptr_t address = cursor->frame_pointer_at;
    cursor->frame_pointer_at = 0;
    if (cursor->frame_pointer_is_origins && cursor->trace)
        cursor->trace->used_frame_pointer = true;
    return !address || read_word(cursor, address, &cursor->frame.frame_pointer);
}

static bool load_return_address(struct cursor *cursor, uintptr_t place) {
    uintptr_t word;
    if (!read_word(cursor, place, &word))
        return false;
    cursor->frame.return_address = machine_plain_address(word);
    return true;
}

static void note_saved_frame_pointer(struct cursor *cursor, uintptr_t address) {
    cursor->frame_pointer_at = address;
    cursor->frame_pointer_is_origins = false;
}

static bool leave_function(struct cursor *cursor, struct frame_layout layout) {
    struct walk_origin *frame = &cursor->frame;
    if (layout.kind != FRAME_FIXED && !load_frame_pointer(cursor))
        return false;
    uintptr_t base = layout.kind == FRAME_FIXED ? frame->stack_pointer : frame->frame_pointer;
    uintptr_t cfa = base + layout.offset;
    if (layout.kind == FRAME_REALIGNED && !read_word(cursor, cfa, &cfa))
        return false;
    // Only a function that has called nothing yet can have its return address in a register.
    bool in_register = MACHINE_HAS_LINK_REGISTER && !layout.return_depth;
    if (in_register && !cursor->interrupted)
        return false;
    // Each caller's frame lies higher, unless a coroutine's stack leads back to the thread's own.
    if (cfa + in_register <= frame->stack_pointer &&
        (walk_own_stack_holds(frame->stack_pointer) || !walk_own_stack_reaches(cfa)))
        return false;
    if (layout.saves_frame_pointer)
        note_saved_frame_pointer(cursor, frame_saved_place(layout, cfa, base));
    frame->stack_pointer = cfa;
    cursor->interrupted = false;
    return load_return_address(cursor, in_register ? cursor->link_register_at
                                                   : frame_return_place(layout, cfa));
}

static bool leave_signal_handler(struct cursor *cursor) {
    uintptr_t context = cursor->frame.stack_pointer;
    note_saved_frame_pointer(cursor, context + SIGNAL_SAVED_FRAME_POINTER);
    cursor->interrupted = true;
    cursor->link_register_at = context + SIGNAL_SAVED_LINK_REGISTER;
    return read_word(cursor, context + SIGNAL_SAVED_STACK_POINTER, &cursor->frame.stack_pointer) &&
           load_return_address(cursor, context + SIGNAL_SAVED_INSTRUCTION);
}

static bool jump_beyond(struct cursor *cursor, const struct walk_origin *beyond) {
    if (!beyond || beyond->stack_pointer <= cursor->frame.stack_pointer)
        return false;
    abandon_trace(cursor);
    *cursor = (struct cursor){.frame = *beyond};
    return true;
}

static bool step(struct cursor *cursor, const struct walk_origin *beyond) {
    struct frame_layout layout =
        frame_layout_at(cursor->frame.return_address - !cursor->interrupted);
    switch (layout.kind) {
    case FRAME_OUTERMOST:
        return false;
    case FRAME_UNKNOWN:
        return jump_beyond(cursor, beyond);
    case FRAME_SIGNAL:
        return leave_signal_handler(cursor);
    default:
        return leave_function(cursor, layout);
    }
}

void walk_run(struct walk *walk) {
    struct cursor cursor = {
        .frame = walk->origin, .frame_pointer_is_origins = true, .trace = walk->trace};
    if (walk->trace) {
        walk->trace->origin = walk->origin;
        walk->trace->used_frame_pointer = false;
        walk->trace->count = 0;
    }
    if (!walk_own_stack_reaches(walk->origin.stack_pointer))
        abandon_trace(&cursor);
    walk->count = 0;
    walk->hash = 0;
    for (unsigned skipped = 0; cursor.frame.return_address && skipped < MAX_SKIPPED;) {
        // The tool looks up the byte before each address, so an interrupted one is stored plus one.
        uintptr_t address = cursor.frame.return_address + cursor.interrupted;
        if (address > walk->skip_from && address <= walk->skip_to) {
            skipped++;
        } else {
            walk->hash = hash_word(walk->hash, address);
            if (walk->addresses)
                walk->addresses[walk->count] = address;
            walk->count++;
        }
        if (walk->count == walk->max || !step(&cursor, walk->beyond))
            break;
    }
}

READS_FRAMES static inline uintptr_t difference(uintptr_t base, const struct walk_word *word) {
    return *(const uintptr_t *)(base + word->offset) ^ word->value;
}

READS_FRAMES bool walk_matches(const struct walk_trace *trace, const struct walk_origin *origin) {
    if (trace->origin.stack_pointer != origin->stack_pointer ||
        trace->origin.return_address != origin->return_address ||
        (trace->used_frame_pointer && trace->origin.frame_pointer != origin->frame_pointer))
        return false;
    // All of the words lie on the thread's own stack, so several may be read before one test.
    uintptr_t base = origin->stack_pointer;
    const struct walk_word *word = trace->words;
    for (const struct walk_word *end = word + (trace->count & ~3U); word < end; word += 4)
        if (difference(base, word) | difference(base, word + 1) | difference(base, word + 2) |
            difference(base, word + 3))
            return false;
    for (const struct walk_word *end = word + trace->count % 4; word < end; word++)
        if (difference(base, word))
            return false;
    return true;
}
