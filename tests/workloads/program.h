// What the C++ programs share. Each is a table of cases: PROGRAM CASE [ARGUMENT...]
#pragma once

#include <tvm/runtime/c_backend_api.h>
#include <tvm/runtime/device_api.h>
#include <tvm/runtime/memory/memory_manager.h>
#include <tvm/runtime/tensor.h>

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using tvm::runtime::DeviceAPI;
using tvm::runtime::Tensor;
using namespace tvm::runtime::memory;
using Arguments = std::vector<std::string>;

constexpr DLDevice cpu{kDLCPU, 0};
constexpr DLDataType bytes{kDLUInt, 8, 1};
constexpr int64_t mib = int64_t{1} << 20;

#define REQUIRE(condition) require(condition, #condition)

inline void require(bool holds, const char *what) {
    if (!holds) {
        std::printf("failed: %s\n", what);
        std::fflush(stdout);
        std::_Exit(70);
    }
}

__attribute__((always_inline)) inline Tensor make_tensor(int64_t size) {
    return Tensor::Empty({size}, bytes, cpu);
}

inline Tensor filled_tensor(int64_t size) {
    Tensor tensor = make_tensor(size);
    std::memset(tensor->data, 1, size);
    return tensor;
}

__attribute__((always_inline)) inline void *take_workspace(size_t size) {
    return TVMBackendAllocWorkspace(kDLCPU, 0, size, kDLFloat, 32);
}

inline void give_workspace(void *pointer) {
    TVMBackendFreeWorkspace(kDLCPU, 0, pointer);
}

// Prints the pid, and waits for one byte on standard input, or for its end.
inline void hold() {
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    char go;
    REQUIRE(read(STDIN_FILENO, &go, 1) >= 0);
}

// A hand-written stack switch. The entry takes the word below `top` for its return address.
inline void jump_to_stack(char *top, void (*entry)()) {
#ifdef __aarch64__
    asm volatile("mov sp, %0; ldr x30, [sp, -8]; br %1" : : "r"(top), "r"(entry) : "memory", "x30");
#else
    asm volatile("mov %0, %%rsp; jmp *%1" : : "r"(top - 8), "r"(entry) : "memory");
#endif
}

inline int run_case(int argc, char **argv,
                    const std::map<std::string, void (*)(const Arguments &)> &cases) {
    REQUIRE(argc >= 2 && cases.count(argv[1]));
    cases.at(argv[1])(Arguments(argv + 2, argv + argc));
    return 0;
}
