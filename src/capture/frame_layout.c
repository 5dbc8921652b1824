// libunwind never sees a real stack. It steps once from an imaginary frame, whose registers hold
// marks far apart, and where the results fall among the marks shows the layout. Its accessors give
// it nothing else but the one image that holds the code.
#include "capture/frame_layout.h"

#include "capture/embedded_libunwind.h"
#include "capture/memo.h"
#include "os/loaded.h"
#include "os/lock.h"
#include "os/spare_stack.h"

#include <libunwind.h>
#include <string.h>

// Exported for libunwind's own ptrace accessors, but in no header.
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t ip, unw_dyn_info_t *,
                                       unw_proc_info_t *, int need_unwind_info, void *argument);

// None of these is an address.
#define FIRST_MARK ((unw_word_t)1 << 59)
#define STACK_MARK (2 * FIRST_MARK)
#define FRAME_MARK (3 * FIRST_MARK)
#define OTHER_MARK (4 * FIRST_MARK)  // in every other register
#define LOADED_MARK (5 * FIRST_MARK) // in every word of the imaginary stack

struct question {
    uintptr_t address;
    struct image image;
    unw_word_t first_load; // from the imaginary stack
    struct frame_layout answer;
};

static unw_addr_space_t space;
static struct memo layouts;

static int read_register(unw_addr_space_t unused, unw_regnum_t number, unw_word_t *value, int write,
                         void *argument) {
    const struct question *question = argument;
    *value = number == UNW_X86_64_RIP   ? question->address
             : number == UNW_X86_64_RSP ? STACK_MARK
             : number == UNW_X86_64_RBP ? FRAME_MARK
                                        : OTHER_MARK;
    return write ? -UNW_EINVAL : 0;
}

static int read_memory(unw_addr_space_t unused, unw_word_t address, unw_word_t *value, int write,
                       void *argument) {
    struct question *question = argument;
    if (address >= FIRST_MARK && !write) {
        question->first_load = question->first_load ? question->first_load : address;
        *value = LOADED_MARK;
        return 0;
    }
    // An aligned word may run past the end of a segment, but not past the end of its page.
    size_t size = address % sizeof *value ? sizeof *value : 1;
    if (write || !image_holds(&question->image, address, size, PF_R))
        return -UNW_EINVAL;
    memcpy(value, (const void *)address, sizeof *value);
    return 0;
}

// On -UNW_ENOINFO libunwind would guess at the layout, so that is never returned.
static int find_procedure(unw_addr_space_t own, unw_word_t address, unw_proc_info_t *procedure,
                          int need_unwind_info, void *argument) {
    const struct question *question = argument;
    struct image_functions functions;
    if (!image_functions(&question->image, &functions))
        return -UNW_EINVAL;
    unw_dyn_info_t table = {
        .start_ip = address,
        .end_ip = address + 1,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = functions.base,
                  .table_data = (unw_word_t)functions.entries,
                  .table_len = functions.count * sizeof *functions.entries / sizeof(unw_word_t)}};
    return UNW_OBJ(dwarf_search_unwind_table)(own, address, &table, procedure, need_unwind_info,
                                              argument) < 0
               ? -UNW_EINVAL
               : 0;
}

static void release_procedure(unw_addr_space_t unused, unw_proc_info_t *procedure, void *argument) {
}

static int find_dynamic_list(unw_addr_space_t unused, unw_word_t *list, void *argument) {
    return -UNW_ENOINFO;
}

bool frame_layout_start(void) {
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = release_procedure,
                                 .get_dyn_info_list_addr = find_dynamic_list,
                                 .access_mem = read_memory,
                                 .access_reg = read_register};
    space = embedded_libunwind_start() ? unw_create_addr_space(&accessors, 0) : NULL;
    if (space)
        unw_set_caching_policy(space, UNW_CACHE_NONE);
    return space != NULL;
}

static bool is_near(unw_word_t value, unw_word_t mark, uint64_t reach) {
    return value - mark + reach <= 2 * reach;
}

static struct frame_layout interpret(unw_cursor_t *caller, unw_word_t first_load) {
    const struct frame_layout unknown = {.kind = FRAME_UNKNOWN};
    unw_word_t cfa;
    unw_save_loc_t return_address;
    unw_save_loc_t frame_pointer;
    if (unw_is_signal_frame(caller) > 0)
        return (struct frame_layout){.kind = FRAME_SIGNAL};
    if (unw_get_reg(caller, UNW_REG_SP, &cfa) ||
        unw_get_save_loc(caller, UNW_X86_64_RIP, &return_address) ||
        unw_get_save_loc(caller, UNW_X86_64_RBP, &frame_pointer) ||
        return_address.type != UNW_SLT_MEMORY || return_address.u.addr != cfa - sizeof cfa)
        return unknown;

    struct frame_layout layout;
    unw_word_t saved_from = cfa;
    if (is_near(cfa, STACK_MARK, INT32_MAX)) {
        layout = (struct frame_layout){.kind = FRAME_FIXED, .offset = (int32_t)(cfa - STACK_MARK)};
    } else if (is_near(cfa, FRAME_MARK, INT32_MAX)) {
        layout = (struct frame_layout){.kind = FRAME_BASED, .offset = (int32_t)(cfa - FRAME_MARK)};
    } else if (cfa == LOADED_MARK && is_near(first_load, FRAME_MARK, INT32_MAX)) {
        layout = (struct frame_layout){.kind = FRAME_REALIGNED,
                                       .offset = (int32_t)(first_load - FRAME_MARK)};
        saved_from = FRAME_MARK;
    } else {
        return unknown;
    }

    if (frame_pointer.type == UNW_SLT_REG && frame_pointer.u.regnum == UNW_X86_64_RBP)
        return layout;
    if (frame_pointer.type != UNW_SLT_MEMORY ||
        !is_near(frame_pointer.u.addr, saved_from, INT16_MAX))
        return unknown;
    layout.saves_frame_pointer = true;
    layout.saved_offset = (int16_t)(frame_pointer.u.addr - saved_from);
    return layout;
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

// Under the lock, libunwind's own locks are never contended, nor held across a fork.
static void ask(void *argument) {
    struct question *question = argument;
    bool has_image = space && loaded_find(question->address, &question->image) &&
                     image_holds(&question->image, question->address, 1, PF_X);
    lock_take();
    if (has_image)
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
