// The SIGBUS handler, and the hooks that keep it installed. A hook lets libc do what the program
// asks, then reads the resulting action back and installs the library's handler in front of it.
#include "libc/bus_errors.h"

#include "ledger/write/writer.h"
#include "preload/state/settings.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

typedef int mask_function(int how, const sigset_t *set, sigset_t *old);

static struct {
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    sighandler_t (*signal)(int, sighandler_t), (*sysv_signal)(int, sighandler_t);
    mask_function *sigprocmask, *pthread_sigmask;
} real;

static struct sigaction program_action; // for SIGBUS

// A mask that blocks these three is taken to block all signals. SIGBUS is left out of such a mask,
// and these three then show that the program believes it blocked. The kernel saves, restores and
// inherits them like any mask, so the library needs no state of its own.
static bool blocks_faults(const sigset_t *mask) {
    return sigismember(mask, SIGSEGV) && sigismember(mask, SIGILL) && sigismember(mask, SIGFPE);
}

static void pass_on(siginfo_t *info, ucontext_t *context) {
    struct sigaction action = program_action;
    bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
    // If the saved mask has SIGBUS itself, a call such as sigsuspend has unblocked it on purpose.
    bool seems_blocked =
        blocks_faults(&context->uc_sigmask) && !sigismember(&context->uc_sigmask, SIGBUS);
    if (seems_blocked && !is_fault) { // leave it pending, or to another thread
        sigaddset(&context->uc_sigmask, SIGBUS);
        real.pthread_sigmask(SIG_BLOCK, &context->uc_sigmask, NULL);
        kill(getpid(), SIGBUS);
    } else if (action.sa_handler == SIG_DFL || (action.sa_handler == SIG_IGN && is_fault)) {
        real.signal(SIGBUS, SIG_DFL);
        if (!is_fault) // a fault recurs when the handler returns
            raise(SIGBUS);
    } else if (action.sa_handler != SIG_IGN) {
        if (action.sa_flags & SA_RESETHAND)
            program_action.sa_handler = SIG_DFL;
        action.sa_sigaction(SIGBUS, info, context);
    }
}

static void handle(int signal, siginfo_t *info, void *context) {
    if (info->si_code <= 0 || !ledger_handle_fault(info->si_addr))
        pass_on(info, context);
}

// The child of a vfork shares this memory, but not the handlers.
static void install_handler(void) {
    int saved = errno;
    struct sigaction action;
    if (settings_active_here() && real.sigaction(SIGBUS, NULL, &action) == 0 &&
        action.sa_sigaction != handle) {
        program_action = action;
        if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            action.sa_flags = SA_RESTART | SA_ONSTACK;
        action.sa_flags = (int)((action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
        action.sa_sigaction = handle;
        real.sigaction(SIGBUS, &action, NULL);
    }
    errno = saved;
}

static int hook_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    int result = real.sigaction(signal, action, old);
    if (signal != SIGBUS || result != 0)
        return result;
    if (old && old->sa_sigaction == handle)
        *old = program_action;
    if (action)
        install_handler();
    return result;
}

// Returns the old handler as the program should see it.
static sighandler_t after_signal(int signal, sighandler_t old) {
    if (signal != SIGBUS)
        return old;
    if ((void *)old == (void *)handle)
        old = program_action.sa_handler;
    install_handler();
    return old;
}

static sighandler_t hook_signal(int signal, sighandler_t handler) {
    return after_signal(signal, real.signal(signal, handler));
}

static sighandler_t hook_sysv_signal(int signal, sighandler_t handler) {
    return after_signal(signal, real.sysv_signal(signal, handler));
}

static int change_mask(mask_function *change, int how, const sigset_t *set, sigset_t *old) {
    sigset_t rest;
    if (set && how != SIG_UNBLOCK && blocks_faults(set)) {
        rest = *set;
        sigdelset(&rest, SIGBUS);
        set = &rest;
    }
    int result = change(how, set, old);
    if (result == 0 && old && blocks_faults(old))
        sigaddset(old, SIGBUS);
    return result;
}

static int hook_sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(real.sigprocmask, how, set, old);
}

static int hook_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(real.pthread_sigmask, how, set, old);
}

struct rebound_calls bus_errors_calls(void) {
    static const struct rebound_call calls[] = {
        {"sigaction", hook_sigaction, (void **)&real.sigaction},
        {"signal", hook_signal, (void **)&real.signal},
        {"__sysv_signal", hook_sysv_signal, (void **)&real.sysv_signal}, // `signal` in strict ISO C
        {"sigprocmask", hook_sigprocmask, (void **)&real.sigprocmask},
        {"pthread_sigmask", hook_pthread_sigmask, (void **)&real.pthread_sigmask},
    };
    return (struct rebound_calls){calls, COUNT_OF(calls)};
}

void bus_errors_start(void) {
    sigset_t mask;
    install_handler();
    real.pthread_sigmask(SIG_BLOCK, NULL, &mask);
    hook_pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
