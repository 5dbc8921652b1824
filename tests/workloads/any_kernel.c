// A hand-written kernel library that every TVM version can load. It ignores its arguments, so one
// signature serves all calling conventions. The loader fills in the three pointers.
#include <stdint.h>
#include <string.h>

typedef int task_function(int task, void *environment, void *data);

void *(*__TVMBackendAllocWorkspace)(int type, int id, uint64_t size, int code, int bits);
int (*__TVMBackendFreeWorkspace)(int type, int id, void *pointer);
int (*__TVMBackendParallelLaunch)(task_function *, void *data, int tasks);

static inline __attribute__((always_inline)) int use_scratch(uint64_t size) {
    void *scratch = __TVMBackendAllocWorkspace(1, 0, size, 2, 32);
    if (!scratch)
        return -1;
    memset(scratch, 1, size);
    return __TVMBackendFreeWorkspace(1, 0, scratch) != 0;
}

static int run_task(int task, void *environment, void *data) {
    return use_scratch(5000);
}

int fused_scratch(void) {
    return use_scratch(3 << 20) || __TVMBackendParallelLaunch(run_task, NULL, 2);
}

int __tvm_ffi_fused_scratch(void) __attribute__((alias("fused_scratch")));
