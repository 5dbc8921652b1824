// The top of a stack is known: glibc puts a thread's descriptor there, and the kernel puts the
// auxiliary vector above the main thread's. The stack is what can be read from there on down
// without a break, and it ends at a guard page or a gap.
#include "preload/unwind/own_stack.h"

#include "common/os/os.h"

#include <pthread.h>
#include <sys/auxv.h>

#define DEEPEST GIB

static pthread_t main_thread;
static THREAD_LOCAL uintptr_t top, confirmed; // all between the two can be read
static THREAD_LOCAL uintptr_t outside;        // nothing at or below this is part of it

void own_stack_prepare(void) {
    main_thread = pthread_self();
}

NOINLINE static void extend(uintptr_t stack_pointer) {
    if (!top) {
        bool is_main = pthread_equal(pthread_self(), main_thread);
        top = is_main ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
        confirmed = os_round_down_to_page(top);
        outside = excess(top, DEEPEST);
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

bool own_stack_holds(uintptr_t address) {
    return address >= confirmed && address < top && top - address >= sizeof(uintptr_t);
}

bool own_stack_reaches(uintptr_t stack_pointer) {
    if (UNLIKELY(!top || (stack_pointer < confirmed && stack_pointer > outside)))
        extend(stack_pointer);
    return own_stack_holds(stack_pointer);
}
