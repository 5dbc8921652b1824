// The benchmark's workloads, on the real runtime. Each prints one JSON object.
// Usage: micro WORKLOAD ARGUMENT...
#include <tvm/ffi/extra/module.h>
#include <tvm/runtime/c_backend_api.h>
#include <tvm/runtime/memory/memory_manager.h>
#include <tvm/runtime/tensor.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <string>
#include <vector>

namespace {

using tvm::runtime::Tensor;
using namespace tvm::runtime::memory;

constexpr DLDevice cpu{kDLCPU, 0};
constexpr DLDataType bytes{kDLUInt, 8, 1};
constexpr size_t mib = size_t{1} << 20;

size_t status_bytes(const std::string &key) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);)
        if (line.rfind(key, 0) == 0)
            return std::stoul(line.substr(key.size())) * 1024;
    return 0;
}

template <typename Work> void measure(size_t operations, size_t peak_in_use, Work work) {
    Tensor::Empty({1}, bytes, cpu); // set-up is paid once
    size_t rss = status_bytes("VmRSS:");
    auto start = std::chrono::steady_clock::now();
    work();
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("{\"seconds\": %.9f, \"operations\": %zu, \"rss_growth\": %zu, \"peak_rss\": %zu, "
                "\"peak_in_use\": %zu}\n",
                time.count(), operations, status_bytes("VmHWM:") - rss, status_bytes("VmHWM:"),
                peak_in_use);
}

template <typename Work> __attribute__((noinline)) void frames_deep(size_t depth, Work &work) {
    if (depth > 1)
        frames_deep(depth - 1, work);
    else
        work();
    asm volatile(""); // keeps this frame on the stack
}

void fill(void *data, size_t size) {
    std::memset(data, 1, size);
    asm volatile("" : : "r"(data) : "memory");
}

// Each request is shaped like a feed-forward layer: an input, a wide middle and an output.
void dynamic(bool rising, AllocatorType type) {
    constexpr size_t requests = 400, longest = 5 * mib;
    Allocator *allocator = MemoryManager::GetOrCreateAllocator(cpu, type);
    std::mt19937 random(1);
    std::vector<size_t> sizes;
    for (size_t i = 1; i <= requests; i++)
        sizes.push_back(rising ? longest * i / requests : 1 + random() % longest);
    auto take = [&](size_t size) {
        Buffer buffer = allocator->Alloc(cpu, size, 64, bytes);
        fill(buffer.data, size);
        return buffer;
    };
    measure(requests, 5 * *std::max_element(sizes.begin(), sizes.end()), [&] {
        for (size_t size : sizes) {
            Buffer input = take(size), middle = take(4 * size);
            allocator->Free(input);
            Buffer output = take(size);
            allocator->Free(middle);
            allocator->Free(output);
        }
    });
}

void large() {
    constexpr size_t rounds = 500, size = 4 * mib;
    measure(rounds, size, [] {
        for (size_t i = 0; i < rounds; i++)
            fill(Tensor::Empty({size}, bytes, cpu)->data, size);
    });
}

void workspace() {
    constexpr size_t rounds = 3000000;
    // Kernels call through pointers, too.
    auto *volatile take = TVMBackendAllocWorkspace;
    auto *volatile give = TVMBackendFreeWorkspace;
    measure(3 * rounds, 124000, [&] {
        for (size_t i = 0; i < rounds; i++) {
            void *a = take(kDLCPU, 0, 4000, kDLFloat, 32);
            void *b = take(kDLCPU, 0, 20000, kDLFloat, 32);
            void *c = take(kDLCPU, 0, 100000, kDLFloat, 32);
            give(kDLCPU, 0, c);
            give(kDLCPU, 0, b);
            give(kDLCPU, 0, a);
        }
    });
}

// From three places in turn, each with a shape of its own.
__attribute__((noinline)) Tensor small_tensor(size_t number) {
    if (number % 3 == 0)
        return Tensor::Empty({256}, bytes, cpu);
    if (number % 3 == 1)
        return Tensor::Empty({4, 16}, bytes, cpu);
    return Tensor::Empty({1, 8, 64}, bytes, cpu);
}

// Each small tensor goes to a kernel before it is freed.
void small(const std::string &library) {
    constexpr size_t count = 1000000;
    tvm::ffi::Module module = tvm::ffi::Module::LoadFromFile(library);
    tvm::ffi::Function kernel = module->GetFunction("empty").value();
    auto work = [&] {
        for (size_t i = 0; i < count; i++)
            kernel(small_tensor(i));
    };
    measure(count, 0, [&] { frames_deep(30, work); });
}

} // namespace

int main(int argc, char **argv) {
    std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 3 && words[0] == "dynamic")
        dynamic(words[1] == "rising", words[2] == "naive" ? kNaive : kPooled);
    else if (words.size() == 1 && words[0] == "large")
        large();
    else if (words.size() == 1 && words[0] == "workspace")
        workspace();
    else if (words.size() == 2 && words[0] == "small")
        small(words[1]);
    else
        return std::fputs("usage: see main() in micro.cc\n", stderr), 2;
}
