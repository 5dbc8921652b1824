// Runs of several processes. Each calls hold() at its peak. Sizes are in MiB.
#include "program.h"

#include <csignal>
#include <functional>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

int64_t size_in(const Arguments &arguments) {
    return std::stol(arguments.at(0)) * mib;
}

void *map(int64_t size, int flags) {
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

// As in Python's multiprocessing, a worker leaves by _exit.
void start_worker(const std::function<void()> &work) {
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        work();
        _exit(0);
    }
}

void wait_for_workers() {
    while (wait(nullptr) > 0) {
    }
}

void run_three(const std::function<void()> &work, bool in_turn = false) {
    for (int i = 0; i < 3; i++) {
        start_worker(work);
        if (in_turn)
            wait_for_workers();
    }
    wait_for_workers();
}

// Exits without freeing, so only the time of its exit shows when the tensors were released.
void take_and_end(int64_t size) {
    std::vector<Tensor> kept;
    kept.reserve(size / mib);
    for (int64_t i = 0; i < size / mib; i++)
        kept.push_back(filled_tensor(mib));
    hold();
    _exit(0);
}

void alone(const Arguments &arguments) {
    Tensor tensor = filled_tensor(size_in(arguments));
    hold();
}

void together(const Arguments &arguments) {
    run_three([&] { take_and_end(size_in(arguments)); });
}

void in_turn(const Arguments &arguments) {
    run_three([&] { take_and_end(size_in(arguments)); }, true);
}

// The workers hold their tensors at once, and then free them.
void freeing(const Arguments &arguments) {
    run_three([&] {
        std::vector<Tensor> kept(size_in(arguments) / mib);
        for (Tensor &tensor : kept)
            tensor = filled_tensor(mib);
        hold();
    });
}

// Eight workers end as soon as the last has its tensor.
void brief(const Arguments &arguments) {
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    for (int i = 0; i < 8; i++)
        start_worker([&] {
            Tensor tensor = filled_tensor(size_in(arguments));
            close(ends[1]);
            char none;
            REQUIRE(read(ends[0], &none, 1) == 0);
        });
    close(ends[1]);
    wait_for_workers();
}

void worker_then_parent(const Arguments &arguments) {
    start_worker([&] { alone(arguments); });
    wait_for_workers();
    hold();
    alone(arguments);
}

// Each worker adds 1 MiB to weights that it has inherited.
void inheriting(const Arguments &arguments) {
    Tensor weights = filled_tensor(size_in(arguments));
    run_three([] { take_and_end(mib); });
}

void copying(const Arguments &arguments) {
    Tensor weights = filled_tensor(size_in(arguments));
    run_three([&] {
        std::memset(weights->data, 2, size_in(arguments));
        hold();
    });
}

void sharing(const Arguments &arguments) {
    void *pages = map(size_in(arguments), MAP_SHARED);
    run_three([&] {
        std::memset(pages, 2, size_in(arguments));
        hold();
    });
}

// The workers never call TVM, and so have no ledger.
void host_only(const Arguments &arguments) {
    run_three([&] {
        map(size_in(arguments), MAP_PRIVATE | MAP_POPULATE);
        hold();
    });
}

// The worker's parent ends at once, and the command waits for the worker through a pipe.
void orphan(const Arguments &arguments) {
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    start_worker([&] { start_worker([&] { take_and_end(size_in(arguments)); }); });
    close(ends[1]);
    wait_for_workers();
    char none;
    REQUIRE(read(ends[0], &none, 1) == 0);
}

// The worker takes its memory only after the command has ended.
void outliving(const Arguments &arguments) {
    start_worker([&] {
        hold();
        take_and_end(size_in(arguments));
    });
}

// A peak too brief for the library or `tvmem run` to sample.
void killed(const Arguments &arguments) {
    Tensor tensor = filled_tensor(mib);
    std::memset(map(size_in(arguments), MAP_PRIVATE), 1, size_in(arguments));
    raise(SIGKILL);
}

// Runs the arguments as a command, with no fork that the library could count.
void spawning(const Arguments &arguments) {
    REQUIRE(std::system(arguments.at(0).c_str()) == 0); // NOLINT(cert-env33-c)
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"alone", alone},
                     {"together", together},
                     {"in_turn", in_turn},
                     {"freeing", freeing},
                     {"brief", brief},
                     {"worker_then_parent", worker_then_parent},
                     {"inheriting", inheriting},
                     {"copying", copying},
                     {"sharing", sharing},
                     {"host_only", host_only},
                     {"orphan", orphan},
                     {"outliving", outliving},
                     {"killed", killed},
                     {"spawning", spawning}});
}
