// Small tensors that come and go below an earlier peak.
#include "program.h"

#include <csignal>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

constexpr int ROUNDS = 10000;

// Leaves 5 tensors from each of two lines in `kept`.
void churn(std::vector<Tensor> &kept) {
    make_tensor(mib);
    for (int i = 1; i <= ROUNDS; i++) {
        Tensor first = make_tensor(100);  // at: first
        Tensor second = make_tensor(100); // at: second
        Tensor aligned = Tensor::Empty({3}, {kDLFloat, 64, 32}, cpu);
        REQUIRE(reinterpret_cast<uintptr_t>(aligned->data) % 256 == 0);
        REQUIRE(first->data != second->data);
        if (i > ROUNDS - 5)
            kept.insert(kept.end(), {first, second});
    }
}

void killed(const Arguments &) {
    std::vector<Tensor> kept;
    churn(kept);
    std::raise(SIGKILL);
}

// Another thread frees the tensors, while the one that made them is idle.
void freed_elsewhere(const Arguments &) {
    std::vector<Tensor> kept;
    churn(kept);
    std::thread([&] { kept.clear(); }).join();
}

void freed_in_a_child(const Arguments &) {
    std::vector<Tensor> kept;
    churn(kept);
    pid_t child = fork();
    kept.clear();
    if (!child) {
        churn(kept);
        return;
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

// Leaks onto pages that are already resident, so that the RSS does not rise.
void leaks_below_the_peak(const Arguments &) {
    std::vector<Tensor> kept(100);
    for (Tensor &tensor : kept)
        tensor = make_tensor(4096);
    kept.clear();
    for (int i = 0; i < 40; i++)
        kept.push_back(make_tensor(4096)); // at: leak
    std::raise(SIGKILL);
}

// Leaves 15 tensors, long after a peak of as many.
void keep_some(std::vector<Tensor> &kept) {
    for (int round = 0; round < 3; round++) {
        kept.clear();
        make_tensor(round + 1);
        usleep(300000);
        for (int i = 0; i < 15; i++)
            kept.push_back(make_tensor(16384));
    }
}

// Prints its pid once it has its tensors, and exits when standard input closes.
void waits(const Arguments &) {
    std::vector<Tensor> kept;
    keep_some(kept);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    char none;
    REQUIRE(read(STDIN_FILENO, &none, 1) == 0);
    kept.clear();
    usleep(300000);
    make_tensor(10);
}

// Three workers have their peaks one after another, and then keep their tensors at the same time.
void workers_wait(const Arguments &arguments) {
    for (int i = 0; i < 3; i++) {
        if (!fork()) {
            waits(arguments);
            return;
        }
        usleep(700000);
    }
    while (wait(nullptr) > 0) {
    }
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"killed", killed},
                     {"waits", waits},
                     {"workers_wait", workers_wait},
                     {"leaks_below_the_peak", leaks_below_the_peak},
                     {"freed_elsewhere", freed_elsewhere},
                     {"freed_in_a_child", freed_in_a_child}});
}
