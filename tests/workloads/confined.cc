// C++ programs under limits, system-call filters and sanitizers.
#include "program.h"

#include <tvm/ffi/extra/module.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

int64_t status_bytes(const std::string &key) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);)
        if (line.rfind(key + ":", 0) == 0)
            return std::stoll(line.substr(key.size() + 1)) * 1024;
    return -1;
}

void set_limit(const std::string &kind, const std::string &how, rlim_t size) {
    auto resource = kind == "as" ? RLIMIT_AS : RLIMIT_DATA;
    rlimit limit{size, RLIM_INFINITY};
    std::string command = "prlimit --pid " + std::to_string(getpid()) + " --" + kind + "=" +
                          std::to_string(size) + ":";
    if (how == "setrlimit")
        REQUIRE(setrlimit(resource, &limit) == 0);
    else if (how == "prlimit")
        REQUIRE(prlimit(0, resource, &limit, nullptr) == 0);
    else if (how == "outside")
        REQUIRE(std::system(command.c_str()) == 0);
}

// as|data inherited|setrlimit|prlimit|outside unused|used|freed
// There is room for the tensor or for the malloc, but not for both.
void needs_room(const Arguments &arguments) {
    if (arguments[2] != "unused") {
        make_tensor(100);
        give_workspace(take_workspace(100));
    }
    rlim_t size = status_bytes(arguments[0] == "as" ? "VmSize" : "VmData") + 400 * mib;
    if (arguments[2] == "freed")
        make_tensor(300 * mib);
    set_limit(arguments[0], arguments[1], size);
    if (arguments[2] != "freed")
        make_tensor(300 * mib);
    void *volatile block = std::malloc(300 * mib);
    REQUIRE(block);
    std::free(block);
    make_tensor(777);
}

// Without PIE, taking the address makes this program's stub the function's address everywhere.
void takes_address(const Arguments &) {
    make_tensor(100);
    auto *volatile function = setrlimit;
    rlimit limit{};
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0 && function(RLIMIT_NOFILE, &limit) == 0);
}

// Both sizes are ones that malloc maps. Untouched, they take only addresses.
void between_mallocs(const Arguments &) {
    std::vector<Tensor> tensors;
    for (int i = 0; i < 34000; i++) {
        tensors.push_back(make_tensor(140000));
        void *volatile block = std::malloc(140000);
        REQUIRE(block);
    }
    std::thread([] {}).join();
    std::_Exit(0);
}

void main_thread_exits(const Arguments &) {
    std::atexit([] {
        sigset_t blocked;
        sigprocmask(SIG_BLOCK, nullptr, &blocked);
        std::printf("SIGTERM is %s\n", sigismember(&blocked, SIGTERM) ? "blocked" : "open");
    });
    make_tensor(16 * mib);
    pthread_exit(nullptr);
}

// Prints whether the C API's small blocks lie further apart after a call of DeviceAPI's method.
void both_ways_to_workspace(const Arguments &arguments) {
    void *volatile shift = std::malloc(std::stoul(arguments[0])); // moves TVM's blocks along
    auto gap = [] {
        return static_cast<char *>(take_workspace(8)) - static_cast<char *>(take_workspace(8));
    };
    auto before = gap();
    DeviceAPI::Get(cpu)->AllocWorkspace(cpu, 8, bytes);
    std::puts(gap() == before ? "same" : "wider");
    std::free(shift);
}

// Prints by how much RSS rose for storage of 64 sizes up to 16 MiB, one at a time.
void rising_storage(const Arguments &) {
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    int64_t before = status_bytes("VmRSS");
    for (int64_t size = mib / 4; size <= 16 * mib; size += mib / 4)
        std::memset(pool->Empty({size}, bytes, cpu)->data, 1, size);
    std::printf("%ld\n", status_bytes("VmHWM") - before);
}

// Frees every other tensor, and prints the number of mappings. A thread needs one more.
void holes(const Arguments &) {
    std::vector<Tensor> tensors(140000);
    for (Tensor &tensor : tensors)
        tensor = make_tensor(16384);
    for (size_t i = 0; i < tensors.size(); i += 2)
        tensors[i] = Tensor();
    std::thread([] {}).join();
    std::ifstream maps("/proc/self/maps");
    long count = 0;
    for (std::string line; std::getline(maps, line);)
        count++;
    std::printf("%ld\n", count);
    std::fflush(stdout);
    std::_Exit(0);
}

void exit_in_handler(const Arguments &) {
    static Tensor weights = make_tensor(mib);
    give_workspace(take_workspace(5000));
    std::signal(SIGALRM, [](int) { std::exit(9); }); // NOLINT(bugprone-signal-handler): the case
    ualarm(20000, 0);
    for (;;)
        give_workspace(take_workspace(5000));
}

// Writes this many bytes into a tensor of 1000.
void fill(const Arguments &arguments) {
    Tensor tensor = make_tensor(1000);
    std::memset(tensor->data, 1, std::stoul(arguments[0]));
}

void call_kernel(const Arguments &arguments) {
    Tensor values = Tensor::Empty({4}, {kDLFloat, 32, 1}, cpu);
    std::memset(values->data, 0, 16);
    auto library = tvm::ffi::Module::LoadFromFile(arguments[0]);
    for (const char *name : {"takes_8m", "takes_3m"}) {
        library->GetFunction(name).value()(values, values);
        std::printf("%g\n", *static_cast<float *>(values->data));
    }
}

void refuse_mremap_on_this_thread() {
    sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter{std::size(code), code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        std::_Exit(77);
}

void fork_without_mremap(const Arguments &) {
    Tensor inherited = make_tensor(mib);
    give_workspace(take_workspace(100));
    std::thread([&] {
        refuse_mremap_on_this_thread();
        give_workspace(take_workspace(100));
        pid_t child = fork();
        if (!child) {
            alarm(20);
            inherited = make_tensor(8 * mib);
            std::memset(inherited->data, 1, 8 * mib);
            for (int i = 0; i < 10; i++)
                give_workspace(take_workspace(100));
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        REQUIRE(status == 0);
    }).join();
    std::printf("%d\n", getpid());
}

// Prints the RSS, with 32 MiB in use.
void resident(const Arguments &) {
    Tensor tensor = make_tensor(32 * mib);
    std::memset(tensor->data, 1, 32 * mib);
    std::printf("%ld\n", status_bytes("VmRSS"));
}

void many_devices(const Arguments &arguments) {
    for (int id = 0; id < std::stoi(arguments[0]); id++)
        Tensor::Empty({100}, bytes, {kDLCPU, id});
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"needs_room", needs_room},
                     {"rising_storage", rising_storage},
                     {"holes", holes},
                     {"takes_address", takes_address},
                     {"between_mallocs", between_mallocs},
                     {"main_thread_exits", main_thread_exits},
                     {"both_ways_to_workspace", both_ways_to_workspace},
                     {"exit_in_handler", exit_in_handler},
                     {"fill", fill},
                     {"call_kernel", call_kernel},
                     {"fork_without_mremap", fork_without_mremap},
                     {"resident", resident},
                     {"many_devices", many_devices}});
}
