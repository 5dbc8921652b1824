// One stack is kept between calls. A second thread that needs one meanwhile maps its own.
#include "common/os/spare_stack.h"

#include "common/os/os.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#define STACK_BYTES (128 * KIB)

static char *_Atomic kept;
static THREAD_LOCAL bool on_spare_stack;

void call_on_stack(void *argument, void (*function)(void *), void *top); // call_on_stack.S

NOINLINE void spare_stack_run(void (*function)(void *), void *argument) {
    if (on_spare_stack) {
        function(argument);
        return;
    }
    int saved = errno;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // the ledger may raise it, and a blocked one is fatal
    pthread_sigmask(SIG_SETMASK, &all, &before);
    char *stack = atomic_exchange(&kept, NULL);
    if (!stack)
        stack = os_map(STACK_BYTES);
    on_spare_stack = true;
    if (stack)
        call_on_stack(argument, function, stack + STACK_BYTES);
    else
        function(argument);
    on_spare_stack = false;
    char *surplus = stack ? atomic_exchange(&kept, stack) : NULL;
    if (surplus)
        os_unmap(surplus, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
}
