// Programs that record a tensor and then live on in another form. Each prints a line when it has
// changed, and ends with its input.
#include "program.h"

#include <unistd.h>

namespace {

void announce_and_wait() {
    std::puts("ready");
    std::fflush(stdout);
    while (std::getchar() != EOF) {
    }
}

void become_shell(const Arguments &) {
    Tensor tensor = make_tensor(mib);
    execlp("sh", "sh", "-c", "echo ready; read line", nullptr);
}

void leave_orphan(const Arguments &) {
    Tensor tensor = make_tensor(mib);
    if (fork())
        _exit(0);
    Tensor own = make_tensor(2 * mib);
    announce_and_wait();
}

// Grows after its last call into TVM, so that only the kernel knows its size.
void grow_unseen(const Arguments &) {
    Tensor tensor = make_tensor(mib);
    std::vector<char> other(200 * mib, 1);
    asm volatile("" : : "r"(other.data()) : "memory");
    announce_and_wait();
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"become_shell", become_shell},
                     {"leave_orphan", leave_orphan},
                     {"grow_unseen", grow_unseen}});
}
