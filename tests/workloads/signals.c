// Prints its pid, then "NUMBER VALUE" for each signal that it gets, until its input ends.
// The arguments are signals that it leaves to their default action.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t caught;
    sigfillset(&caught);
    for (int i = 1; i < argc; i++)
        sigdelset(&caught, (int)strtol(argv[i], NULL, 10));
    sigprocmask(SIG_SETMASK, &caught, NULL);
    // Only a hangup counts: a terminal can seem readable while Ctrl-Z clears its queue.
    struct pollfd inputs[] = {{signalfd(-1, &caught, 0), POLLIN, 0}, {STDIN_FILENO, 0, 0}};
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    struct signalfd_siginfo info;
    while (poll(inputs, 2, -1) > 0 && inputs[0].revents &&
           read(inputs[0].fd, &info, sizeof info) > 0)
        dprintf(STDOUT_FILENO, "%u %d\n", info.ssi_signo, info.ssi_int);
    return 0;
}
