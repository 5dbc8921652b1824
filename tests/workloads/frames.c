// Calls back through frames that a cache of stacks could confuse. Each chain has its own size.
#include <alloca.h>
#include <signal.h>
#include <ucontext.h>

#define FRAME __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { ROUNDS = 3, STEPS = 32, STEP_BYTES = 16, STACK_BYTES = 1 << 18 };

static void (*allocate)(long size);

FRAME void fixed(long size, long room) {
    allocate(size);
    KEEP(room);
}

FRAME void with_alloca(long size, long room) {
    char *space = alloca(room);
    KEEP(space);
    allocate(size);
    KEEP(space);
}

FRAME void with_array(long size, long room) {
    char space[room];
    KEEP(space);
    allocate(size);
    KEEP(space);
}

FRAME void over_aligned(long size, long room) {
    _Alignas(1024) char space[64];
    KEEP(space);
    allocate(size);
    KEEP(space);
}

typedef void callee(long size, long room);

// `left` and `right` have equal frames, so all below them is at the same addresses.
FRAME void left(callee *next, long size, long room) {
    next(size + 1, room);
    KEEP(room);
}

FRAME void right(callee *next, long size, long room) {
    next(size + 2, room);
    KEEP(room);
}

// A wider frame. Given less `room`, its chain ends at the same stack pointer as those of `left` and
// `right`. Their old return addresses survive in `space`, which is never written.
FRAME void wide(callee *next, long size, long room) {
    char space[STEPS * STEP_BYTES / 2];
    KEEP(space);
    next(size + 3, room);
    KEEP(space);
}

FRAME void handler(int number) {
    allocate(5000 + number); // NOLINT(bugprone-signal-handler): the case
    KEEP(&number);
}

FRAME void interrupted(int number) {
    raise(number);
    KEEP(&number);
}

FRAME void in_context(void) {
    left(fixed, 6000, 1);
    right(fixed, 6000, 1);
    KEEP(allocate);
}

void each_frame(void (*callback)(long)) {
    static callee *const callees[] = {fixed, with_alloca, with_array, over_aligned};
    static char stack[STACK_BYTES];
    allocate = callback;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, 0);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < 4; i++) {
            for (long step = 1; step <= STEPS; step++) {
                left(callees[i], 1000 * (i + 1), (long)STEPS * STEP_BYTES);
                wide(callees[i], 1000 * (i + 1), step * STEP_BYTES);
                right(callees[i], 1000 * (i + 1), (long)STEPS * STEP_BYTES);
            }
        }
        interrupted(SIGUSR1);
        interrupted(SIGUSR2);
        ucontext_t back;
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        context.uc_link = &back;
        makecontext(&context, in_context, 0);
        swapcontext(&back, &context);
    }
}
