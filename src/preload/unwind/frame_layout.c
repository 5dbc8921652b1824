// libunwind never sees a real stack. It steps once from a fake frame whose registers hold sentinel
// values that lie far apart. Which sentinel each result is near, and how near, gives the layout.
// The only real memory that its accessors can read is the image that holds the code.
//
// This libunwind is a private copy, which scripts/packaging/embed-libunwind puts inside the
// library. Opening the system's copy would share its locks and caches with the program's profiler,
// leave a pipe open, and make every later library bind to the system's libunwind and liblzma.
#include "preload/unwind/frame_layout.h"

#include "common/os/image.h"
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "common/os/machine.h"
#include "common/os/os.h"
#include "common/os/spare_stack.h"
#include "preload/unwind/memo.h"

#include <errno.h>
#include <libunwind.h>
#include <string.h>
#include <sys/mman.h>

// A symbol that the embedded libunwind imports.
struct import {
    const char *name;
    void *address;
};

extern const Elf64_Ehdr libunwind_image;
extern const struct import libunwind_imports[];

// libunwind opens a pipe to test addresses in its own address space, which is not used here.
static int refuse_pipe(void) {
    errno = ENOSYS;
    return -1;
}

static void *find_import(const char *name) {
    if (strcmp(name, "pipe2") == 0 || strcmp(name, "pipe") == 0)
        return refuse_pipe;
    const struct import *import = libunwind_imports;
    while (import->name && strcmp(import->name, name) != 0)
        import++;
    return import->address;
}

// Does the loader's work for the embedded copy: makes its data writable, and relocates it. Call
// once, before any unw_ function. False if they cannot be used.
static bool relocate_libunwind(void) {
    struct image image = image_from_header(&libunwind_image, (uintptr_t)&libunwind_image, "");
    for (size_t i = 0; i < image.header_count; i++) {
        const Elf64_Phdr *segment = &image.headers[i];
        uintptr_t start = os_round_down_to_page(image.base + segment->p_vaddr);
        uintptr_t end = image.base + segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            !os_protect((void *)start, end - start, PROT_READ | PROT_WRITE))
            return false;
    }
    image_relocate(&image, find_import);
    return true;
}

// Exported for libunwind's own ptrace accessors, but in no header.
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t ip, unw_dyn_info_t *,
                                       unw_proc_info_t *, int need_unwind_info, void *argument);

// The sentinels. None is a valid address.
#define FIRST_SENTINEL ((unw_word_t)1 << 59)
#define STACK_SENTINEL (2 * FIRST_SENTINEL)
#define FRAME_SENTINEL (3 * FIRST_SENTINEL)
#define OTHER_SENTINEL (4 * FIRST_SENTINEL)  // in every other register
#define LOADED_SENTINEL (5 * FIRST_SENTINEL) // in every word of the fake stack

struct question {
    uintptr_t address;
    struct image image;
    unw_word_t first_load; // the first address read from the fake stack
    struct frame_layout answer;
};

static unw_addr_space_t space;
static struct memo layouts;

static int read_register(unw_addr_space_t unused, unw_regnum_t number, unw_word_t *value, int write,
                         void *argument) {
    const struct question *question = argument;
    *value = number == UNWIND_INSTRUCTION     ? question->address
             : number == UNW_REG_SP           ? STACK_SENTINEL
             : number == UNWIND_FRAME_POINTER ? FRAME_SENTINEL
                                              : OTHER_SENTINEL;
    return write ? -UNW_EINVAL : 0;
}

static int read_memory(unw_addr_space_t unused, unw_word_t address, unw_word_t *value, int write,
                       void *argument) {
    struct question *question = argument;
    if (address >= FIRST_SENTINEL && !write) {
        question->first_load = question->first_load ? question->first_load : address;
        *value = LOADED_SENTINEL;
        return 0;
    }
    // An aligned word may run past the end of a segment, but not past the end of its page.
    size_t size = address % sizeof *value ? sizeof *value : 1;
    if (write || !image_holds(&question->image, address, size, PF_R))
        return -UNW_EINVAL;
    memcpy(value, (const void *)address, sizeof *value);
    return 0;
}

// Fails only with UNW_ESTOPUNWIND, since on any other error libunwind may guess at the layout.
static int find_procedure(unw_addr_space_t own, unw_word_t address, unw_proc_info_t *procedure,
                          int need_unwind_info, void *argument) {
    const struct question *question = argument;
    struct image_functions functions;
    if (!image_functions(&question->image, &functions))
        return -UNW_ESTOPUNWIND;
    unw_dyn_info_t table = {
        .start_ip = address,
        .end_ip = address + 1,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = functions.base,
                  .table_data = (unw_word_t)functions.entries,
                  .table_len = functions.count * sizeof *functions.entries / sizeof(unw_word_t)}};
    return UNW_OBJ(dwarf_search_unwind_table)(own, address, &table, procedure, need_unwind_info,
                                              argument) < 0
               ? -UNW_ESTOPUNWIND
               : 0;
}

static void release_procedure(unw_addr_space_t unused, unw_proc_info_t *procedure, void *argument) {
}

static int find_dynamic_list(unw_addr_space_t unused, unw_word_t *list, void *argument) {
    return -UNW_ENOINFO;
}

// From 1.8, libunwind for AArch64 calls this accessor without checking it for NULL.
static int name_procedure(unw_addr_space_t unused, unw_word_t address, char *name, size_t size,
                          unw_word_t *offset, void *argument) {
    return -UNW_ENOINFO;
}

bool frame_layout_start(void) {
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = release_procedure,
                                 .get_dyn_info_list_addr = find_dynamic_list,
                                 .get_proc_name = name_procedure,
                                 .access_mem = read_memory,
                                 .access_reg = read_register};
    space = relocate_libunwind() ? unw_create_addr_space(&accessors, 0) : NULL;
    if (space)
        unw_set_caching_policy(space, UNW_CACHE_NONE);
    return space != NULL;
}

static bool is_near(unw_word_t value, unw_word_t sentinel, uint64_t reach) {
    return value - sentinel + reach <= 2 * reach;
}

// Each of the three place_ functions fills in its part of the layout. It returns false if struct
// frame_layout cannot express that part.

static bool place_cfa(struct frame_layout *layout, unw_word_t cfa, unw_word_t first_load) {
    if (is_near(cfa, STACK_SENTINEL, INT32_MAX)) {
        layout->kind = FRAME_FIXED;
        layout->offset = (int32_t)(cfa - STACK_SENTINEL);
    } else if (is_near(cfa, FRAME_SENTINEL, INT32_MAX)) {
        layout->kind = FRAME_BASED;
        layout->offset = (int32_t)(cfa - FRAME_SENTINEL);
    } else if (cfa == LOADED_SENTINEL && is_near(first_load, FRAME_SENTINEL, INT32_MAX)) {
        layout->kind = FRAME_REALIGNED;
        layout->offset = (int32_t)(first_load - FRAME_SENTINEL);
    }
    return layout->kind != FRAME_UNKNOWN;
}

static bool is_still_in(unw_save_loc_t place, unw_regnum_t number) {
    return place.type == UNW_SLT_REG && place.u.regnum == number;
}

// If the return address is not the sentinel that we put in its place, libunwind has guessed.
static bool place_return_address(struct frame_layout *layout, unw_cursor_t *caller,
                                 unw_word_t cfa) {
    unw_word_t address;
    unw_save_loc_t place;
    if (unw_get_reg(caller, UNW_REG_IP, &address) ||
        unw_get_save_loc(caller, UNWIND_RETURN_ADDRESS, &place))
        return false;
    if (place.type != UNW_SLT_MEMORY)
        return MACHINE_HAS_LINK_REGISTER && is_still_in(place, UNWIND_RETURN_ADDRESS) &&
               address == OTHER_SENTINEL;
    layout->return_depth = (cfa - place.u.addr) / sizeof cfa & ((1 << FRAME_RETURN_BITS) - 1);
    return address == LOADED_SENTINEL && layout->return_depth &&
           place.u.addr == frame_return_place(*layout, cfa);
}

static bool place_frame_pointer(struct frame_layout *layout, unw_cursor_t *caller, unw_word_t cfa) {
    unw_save_loc_t place;
    if (unw_get_save_loc(caller, UNWIND_FRAME_POINTER, &place))
        return false;
    if (place.type != UNW_SLT_MEMORY)
        return is_still_in(place, UNWIND_FRAME_POINTER);
    unw_word_t from = frame_saved_place(*layout, cfa, FRAME_SENTINEL);
    layout->saves_frame_pointer = true;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a signed count of words
    layout->saved_slot = (int8_t)((int64_t)(place.u.addr - from) / (int64_t)sizeof cfa);
    return place.u.addr == frame_saved_place(*layout, cfa, FRAME_SENTINEL);
}

static struct frame_layout interpret(unw_cursor_t *caller, unw_word_t first_load) {
    // Where signal frames have no unwind table, unw_is_signal_frame would test the caller's code.
    if (!MACHINE_SIGNAL_RETURN && unw_is_signal_frame(caller) > 0)
        return (struct frame_layout){.kind = FRAME_SIGNAL};
    struct frame_layout layout = {.kind = FRAME_UNKNOWN};
    unw_word_t cfa;
    bool fits = unw_get_reg(caller, UNW_REG_SP, &cfa) == 0 && place_cfa(&layout, cfa, first_load) &&
                place_return_address(&layout, caller, cfa) &&
                place_frame_pointer(&layout, caller, cfa);
    return fits ? layout : (struct frame_layout){.kind = FRAME_UNKNOWN};
}

static struct frame_layout step(struct question *question) {
    unw_cursor_t cursor;
    int result = unw_init_remote(&cursor, space, question) == 0 ? unw_step(&cursor) : -1;
    return result > 0 ? interpret(&cursor, question->first_load)
                      : (struct frame_layout){.kind = result ? FRAME_UNKNOWN : FRAME_OUTERMOST};
}

union packed_layout {
    struct frame_layout layout;
    uint64_t word;
};

// Recognizes the signal trampoline by its instructions, since under an emulator it is in no image.
static bool is_return_from_signal(uintptr_t address) {
    if (!MACHINE_SIGNAL_RETURN)
        return false;
    const uint32_t *code = (const uint32_t *)round_up(address, sizeof *code);
    return os_readable((uintptr_t)code) &&
           (code[0] | (uint64_t)code[1] << 32) == MACHINE_SIGNAL_RETURN;
}

// libunwind runs under our lock, so its own locks are never contended, nor held across a fork.
static void ask(void *argument) {
    struct question *question = argument;
    bool has_image = space && loaded_find(question->address, &question->image) &&
                     image_holds(&question->image, question->address, 1, PF_X);
    bool is_signal = space && is_return_from_signal(question->address);
    lock_take();
    if (is_signal)
        question->answer.kind = FRAME_SIGNAL;
    else if (has_image)
        question->answer = step(question);
    memo_keep(&layouts, question->address, (union packed_layout){question->answer}.word);
    lock_drop();
}

NOINLINE static struct frame_layout learn(uintptr_t address) {
    struct question question = {.address = address, .answer.kind = FRAME_UNKNOWN};
    spare_stack_run(ask, &question);
    return question.answer;
}

struct frame_layout frame_layout_at(uintptr_t address) {
    ASSERT_UNLOCKED();
    union packed_layout known;
    return LIKELY(memo_find(&layouts, address, &known.word)) ? known.layout : learn(address);
}

void frame_layout_forget(void) {
    memo_clear(&layouts);
}
