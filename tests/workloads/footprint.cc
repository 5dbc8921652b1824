// C++ programs whose size or work is measured from outside. Most end by printing their pid and
// waiting for standard input to close.
#include "program.h"

#include <tvm/ffi/function.h>

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

// 10,000 functions of 32 bytes, each of which calls TVMBackendAllocWorkspace. They are assembly,
// since compiling so many would take many seconds.
#ifdef __aarch64__
#define CALL_IN_A_FRAME                                                      \
    "str x30, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x30, -16\n" \
    "bl TVMBackendAllocWorkspace\n"                                          \
    "ldr x30, [sp], 16; .cfi_adjust_cfa_offset -16; .cfi_restore x30\n"
#else
#define CALL_IN_A_FRAME                     \
    "push %rax; .cfi_adjust_cfa_offset 8\n" \
    "call TVMBackendAllocWorkspace@PLT\n"   \
    "pop %rcx; .cfi_adjust_cfa_offset -8\n"
#endif
asm(R"(
    .pushsection .text
    .balign 32
first_caller:
    .rept 10000
    .cfi_startproc
)" CALL_IN_A_FRAME R"(
    ret
    .cfi_endproc
    .balign 32
    .endr
    .popsection
)");
extern "C" __attribute__((visibility("hidden"))) char first_caller[];

// callgrind writes out its count, and starts again, whenever this function returns.
extern "C" __attribute__((noinline)) void checkpoint() {
    asm volatile("");
}

namespace {

void announce() {
    std::printf("%d\n", getpid());
    std::fflush(stdout);
}

[[noreturn]] void go_quiet() {
    announce();
    while (std::getchar() != EOF)
        continue;
    std::_Exit(0);
}

// Above 32 MiB glibc always maps and unmaps, so stock TVM is sure to give these back.
std::vector<Tensor> batch(int count) {
    std::vector<Tensor> tensors(count);
    for (Tensor &tensor : tensors)
        tensor = filled_tensor(40 * mib);
    return tensors;
}

// The kernel refuses this to a process with a second thread.
void new_namespace(const Arguments &) {
    batch(1);
    std::puts(unshare(CLONE_NEWUSER) == 0 ? "entered" : "refused");
}

void burst(const Arguments &) {
    batch(2);
    go_quiet();
}

void bursts(const Arguments &) {
    for (int round = 0; round < 3; round++)
        batch(5);
    go_quiet();
}

// The thread that frees stays alive, and never comes back to TVM.
void freed_elsewhere(const Arguments &) {
    std::vector<Tensor> tensors = batch(2);
    std::thread([&] {
        tensors.clear();
        go_quiet();
    }).join();
}

void interleaved(const Arguments &) {
    std::vector<Tensor> small;
    batch(2);
    std::vector<Tensor> large;
    for (int i = 0; i < 3; i++) {
        large.push_back(filled_tensor(33 * mib));
        small.push_back(filled_tensor(1000));
    }
    large.clear();
    go_quiet();
}

// Sparsely written like a KV cache, after temporaries that made the arenas purge.
void sparsely_written(const Arguments &) {
    filled_tensor(200 * mib);
    Tensor cache = make_tensor(1024 * mib);
    for (int64_t at = 0; at < 1024 * mib; at += 2 * mib)
        static_cast<char *>(cache->data)[at] = 1;
    go_quiet();
}

Tensor filled_storage(AllocatorType type) {
    Tensor output = MemoryManager::GetOrCreateAllocator(cpu, type)->Empty({40 * mib}, bytes, cpu);
    std::memset(output->data, 1, 40 * mib);
    return output;
}

void fill_workspace() {
    give_workspace(std::memset(take_workspace(40 * mib), 1, 40 * mib));
}

// TVM pools neither naive storage nor the workspace of a thread that has ended.
void unpooled(const Arguments &) {
    filled_storage(kNaive);
    std::thread(fill_workspace).join();
    go_quiet();
}

long page_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

// Prints the page faults of the second request.
void second_request(const Arguments &) {
    auto request = [] {
        Tensor output = filled_storage(kPooled);
        fill_workspace();
    };
    Tensor input = filled_tensor(40 * mib);
    request();
    input = Tensor(); // which TVM does not pool
    long before = page_faults();
    request();
    std::printf("%ld\n", page_faults() - before);
}

// A U-Net's sizes, whose result stays alive through the next request. Prints the page faults of a
// late request, and how much the pool holds after other sizes have followed.
void repeated_shapes(const Arguments &) {
    Allocator *pool = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    auto take = [&](int64_t size) {
        Tensor tensor = pool->Empty({size}, bytes, cpu);
        std::memset(tensor->data, 1, size);
        return tensor;
    };
    Tensor result;
    long before = 0;
    for (int request = 0; request < 8; request++) {
        before = page_faults();
        std::vector<Tensor> skips;
        for (int64_t size : {12 * mib, 6 * mib, 3 * mib})
            skips.push_back((take(size), take(size)));
        for (; !skips.empty(); skips.pop_back())
            result = (take(2 * skips.back()->shape[0]), take(mib));
    }
    std::printf("%ld ", page_faults() - before);
    result = Tensor();
    take(5 * mib);
    std::printf("%zu\n", pool->UsedMemory());
}

void many_live(const Arguments &) {
    std::vector<Tensor> tensors(10000);
    for (Tensor &tensor : tensors)
        tensor = filled_tensor(32768);
    go_quiet();
}

void million_small(const Arguments &) {
    DeviceAPI *api = DeviceAPI::Get(cpu);
    std::vector<void *> blocks(1000000);
    for (void *&block : blocks)
        block = std::memset(api->AllocDataSpace(cpu, 128, 16, bytes), 1, 128);
    for (void *block : blocks)
        api->FreeDataSpace(cpu, block);
    blocks = std::vector<void *>();
    go_quiet();
}

// The child goes on, and the parent waits for it.
void continue_in_child() {
    if (fork()) {
        int status = -1;
        wait(&status);
        std::_Exit(status != 0);
    }
}

void child_frees(const Arguments &arguments) {
    batch(1);
    continue_in_child();
    burst(arguments);
}

void child_inherits(const Arguments &) {
    batch(2);
    continue_in_child();
    go_quiet();
}

void parent_forks(const Arguments &) {
    batch(2);
    if (!fork())
        std::_Exit(0);
    wait(nullptr);
    go_quiet();
}

// first|later
void locked(const Arguments &arguments) {
    if (arguments[0] == "later")
        batch(1);
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        std::_Exit(77);
    batch(3);
    go_quiet();
}

void cleared(const Arguments &) {
    batch(2);
    tvm::ffi::Function::GetGlobalRequired("vm.builtin.memory_manager.clear")();
    go_quiet();
}

// An input, a temporary and an output, as a model has whose sequence grows.
void rising_lengths(const Arguments &) {
    Allocator *storage = MemoryManager::GetOrCreateAllocator(cpu, kPooled);
    for (int64_t size = mib / 8; size <= 8 * mib; size += mib / 8) {
        Tensor input = filled_tensor(size);
        Tensor output = storage->Empty({size}, bytes, cpu);
        std::memset(output->data, 1, size);
        give_workspace(std::memset(take_workspace(size), 1, size));
    }
    go_quiet();
}

void small_use() {
    filled_tensor(100);
    give_workspace(std::memset(take_workspace(100), 1, 100));
}

// Calls `meanwhile` once `count` threads have all used TVM and are still alive.
void wave(int count, void (*meanwhile)()) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, count + 1);
    std::vector<std::thread> threads(count);
    for (auto &thread : threads)
        thread = std::thread([&] {
            small_use();
            pthread_barrier_wait(&barrier);
            pthread_barrier_wait(&barrier);
        });
    pthread_barrier_wait(&barrier);
    meanwhile();
    pthread_barrier_wait(&barrier);
    for (auto &thread : threads)
        thread.join();
}

void live_threads(const Arguments &arguments) {
    wave(std::stoi(arguments[0]), go_quiet);
}

// WAVES THREADS
void waves(const Arguments &arguments) {
    for (int i = std::stoi(arguments[0]); i > 0; i--)
        wave(std::stoi(arguments[1]), [] {});
    make_tensor(777);
}

// Each ends with workspace in use, as after a kernel that failed.
void stranding_threads(const Arguments &arguments) {
    for (int i = std::stoi(arguments[0]); i > 0; i--)
        std::thread([] { std::memset(take_workspace(65536), 1, 65536); }).join();
    go_quiet();
}

// CALLERS STRANDED. Three passes of 10,000 workspace blocks, with a checkpoint after each.
void workspace_cost(const Arguments &arguments) {
    using Caller = decltype(&TVMBackendAllocWorkspace);
    long callers = std::stol(arguments[0]);
    for (int i = std::stoi(arguments[1]); i > 0; i--)
        take_workspace(1000);
    for (long i = 1; i <= 30000; i++) {
        auto caller = reinterpret_cast<Caller>(first_caller + i % callers * 32);
        give_workspace(caller(kDLCPU, 0, 1000, kDLFloat, 32));
        if (i % 10000 == 0)
            checkpoint();
    }
}

} // namespace

int main(int argc, char **argv) {
    return run_case(argc, argv,
                    {{"burst", burst},
                     {"new_namespace", new_namespace},
                     {"bursts", bursts},
                     {"sparsely_written", sparsely_written},
                     {"unpooled", unpooled},
                     {"second_request", second_request},
                     {"repeated_shapes", repeated_shapes},
                     {"many_live", many_live},
                     {"freed_elsewhere", freed_elsewhere},
                     {"interleaved", interleaved},
                     {"million_small", million_small},
                     {"child_frees", child_frees},
                     {"child_inherits", child_inherits},
                     {"parent_forks", parent_forks},
                     {"locked", locked},
                     {"cleared", cleared},
                     {"rising_lengths", rising_lengths},
                     {"live_threads", live_threads},
                     {"waves", waves},
                     {"stranding_threads", stranding_threads},
                     {"workspace_cost", workspace_cost}});
}
