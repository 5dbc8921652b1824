// Checks that the assertions fire. Each mistake is made in a child, whose stderr is read from a
// pipe.
#include "common/os/lock.h"
#include "harness.h"
#include "preload/alloc/pages.h"
#include "preload/stats/events.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct ask tensor = {.device = {DEVICE_CPU, 0}, .role = ROLE_TENSOR};

static void expect_failure(void (*mistake)(void), const char *file) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t child = fork();
    if (!child) {
        harness_start("jemalloc", "bump");
        signal(SIGABRT, SIG_DFL);
        dup2(ends[1], STDERR_FILENO);
        mistake();
        _exit(0);
    }
    close(ends[1]);
    int status;
    char said[512] = "";
    waitpid(child, &status, 0);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "status %#x", status);
    cr_assert(read(ends[0], said, sizeof said - 1) > 0 && strstr(said, file), "%s", said);
}

static void take_locks_out_of_order(void) {
    pages_lock();
    heap_lock();
}

Test(assertions, catch_a_wrong_lock_order) {
    expect_failure(take_locks_out_of_order, "common/os/lock.h");
}

static void count_without_the_lock(void) {
    event_kernels_done(1);
}

Test(assertions, catch_a_missing_lock) {
    expect_failure(count_without_the_lock, "totals.c");
}

static void hold_less_than_nothing(void) {
    harness_alloc(ROLE_TENSOR, 64, 64, 0);
    lock_take();
    event_hold(0, -(int64_t)GIB);
}

Test(assertions, catch_a_broken_invariant) {
    expect_failure(hold_less_than_nothing, "levels.c");
}

static void supply_twice(void) {
    ROUTER_FRAME(frame);
    struct admitted admitted = router_enter_sized(&frame, &tensor, 64);
    router_supply(admitted, 64);
    router_supply(admitted, 64);
}

static void leave_without_entering(void) {
    ROUTER_FRAME(frame);
    router_leave((struct entered){&frame}, &frame);
}

static void supply_without_a_size(void) {
    ROUTER_FRAME(frame);
    struct entered entered = router_enter_shaped(&frame, &tensor, -1, NULL);
    router_supply((struct admitted){.entered = entered, .size = 64}, 64);
}

Test(assertions, catch_a_hook_that_calls_the_router_out_of_order) {
    expect_failure(supply_twice, "router.c");
    expect_failure(leave_without_entering, "router.c");
    expect_failure(supply_without_a_size, "request.c");
}
