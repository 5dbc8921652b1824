// Drives any libtvm_runtime.so from 0.7 on, without its headers, and prints each step that it took.
// Usage: any_runtime global|local RUNTIME KERNEL_LIBRARY [DEVICE_TYPE [DEVICE_LIBRARY]]
//        any_runtime pair RUNTIME RUNTIME
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, CPU = 1, OPENCL = 4, POOLED = 2 };

struct device {
    int type, id;
};

struct dtype {
    uint8_t code, bits;
    uint16_t lanes;
};

// No smaller than any version's Buffer.
struct buffer {
    uint64_t words[4];
};

// tvm-ffi's cell. The old C API keeps the type codes apart.
struct any {
    int32_t type, padding;
    union {
        int64_t integer;
        const void *pointer;
        struct device device;
        struct dtype dtype;
    };
};

enum { FFI_INT = 1, FFI_BOOL = 2, FFI_DTYPE = 5, FFI_DEVICE = 6, FFI_TEXT = 8 };
enum { OLD_INT = 0, OLD_MODULE = 9, OLD_TEXT = 11 };

static const struct dtype float32 = {2, 32, 1};
static void *runtime;

static void require(bool holds, const char *what) {
    if (!holds) {
        printf("failed: %s\n", what);
        exit(70);
    }
}

#define REQUIRE(condition) require(condition, #condition)
#define FUNCTION(name, result, ...) ((result(*)(__VA_ARGS__))dlsym(runtime, name))

static bool has_ffi(void) {
    return dlsym(runtime, "TVMFFIFunctionCall") != NULL;
}

static void *global(const char *name, const char *other_name) {
    void *function = NULL;
    for (const char *next = name; next && !function; next = next == name ? other_name : NULL) {
        if (has_ffi())
            FUNCTION("TVMFFIFunctionGetGlobal", int, const void *, void **)
        ((size_t[]){(size_t)next, strlen(next)}, &function);
        else FUNCTION("TVMFuncGetGlobal", int, const char *, void **)(next, &function);
    }
    return function;
}

static struct any call(const void *function, const struct any *arguments, int count) {
    struct any result = {0};
    REQUIRE(function);
    if (has_ffi()) {
        REQUIRE(FUNCTION("TVMFFIFunctionCall", int, const void *, const void *, int,
                         void *)(function, arguments, count, &result) == 0);
        return result;
    }
    int64_t values[4] = {0};
    int codes[4] = {0};
    for (int i = 0; i < count; i++) {
        values[i] = arguments[i].integer;
        codes[i] = arguments[i].type;
    }
    REQUIRE(FUNCTION("TVMFuncCall", int, const void *, void *, int *, int, void *,
                     int *)(function, values, codes, count, &result.integer, &result.type) == 0);
    return result;
}

#define CALL(function, ...)                     \
    call(function, (struct any[]){__VA_ARGS__}, \
         sizeof((struct any[]){__VA_ARGS__}) / sizeof(struct any))
#define VALUE(kind, field, value) ((struct any){.type = (kind), .field = (value)})

// A float32[256,512,4], which is 2 MiB.
static void *make_tensor(struct device device, const char *scope) {
    if (has_ffi()) {
        struct any shape = CALL(global("ffi.Shape", NULL), VALUE(FFI_INT, integer, 256),
                                VALUE(FFI_INT, integer, 512), VALUE(FFI_INT, integer, 4));
        if (strcmp(scope, "global") != 0) // newer textures have five dimensions
            shape = CALL(global("ffi.Shape", NULL), VALUE(FFI_INT, integer, 1),
                         VALUE(FFI_INT, integer, 1), VALUE(FFI_INT, integer, 256),
                         VALUE(FFI_INT, integer, 512), VALUE(FFI_INT, integer, 4));
        return (void *)CALL(
                   global("runtime.TVMTensorAllocWithScope", "runtime.TVMArrayAllocWithScope"),
                   shape, VALUE(FFI_DTYPE, dtype, float32), VALUE(FFI_DEVICE, device, device),
                   VALUE(FFI_TEXT, pointer, scope))
            .pointer;
    }
    void *tensor = NULL;
    REQUIRE(FUNCTION("TVMArrayAlloc", int, const int64_t *, int, int, int, int, int, int, void **)(
                (int64_t[]){256, 512, 4}, 3, 2, 32, 1, device.type, device.id, &tensor) == 0);
    return tensor;
}

static void free_tensor(void *tensor) {
    const char *name = !has_ffi()                             ? "TVMArrayFree"
                       : dlsym(runtime, "TVMFFIObjectDecRef") ? "TVMFFIObjectDecRef"
                                                              : "TVMFFIObjectFree";
    FUNCTION(name, int, void *)(tensor);
}

// As a program linked to the runtime would find it: the library's, if that is preloaded.
static void *linked(const char *name) {
    void *own = dlsym(runtime, name);
    void *first = dlsym(RTLD_DEFAULT, name);
    return own && first ? first : own;
}

static void use_c_api(struct device device, const char *scope) {
    int (*flat)(struct device, size_t, size_t, struct dtype, void **) =
        linked("TVMDeviceAllocDataSpace");
    int (*scoped)(struct device, int, const int64_t *, struct dtype, const char *, void **) =
        linked("TVMDeviceAllocDataSpaceWithScope");
    int (*release)(struct device, void *) = linked("TVMDeviceFreeDataSpace");
    void *data;
    if (flat) {
        REQUIRE(flat(device, 7000, 256, float32, &data) == 0 &&
                (device.type != CPU || (uintptr_t)data % 256 == 0));
        REQUIRE(release(device, data) == 0);
        REQUIRE(device.type != CPU || has_ffi() || !scoped ||
                flat(device, (size_t)1 << 47, 64, float32, &data) == -1);
        puts("flat");
    }
    if (scoped) {
        REQUIRE(scoped(device, 3, (int64_t[]){16, 32, 4}, float32, scope, &data) == 0 &&
                release(device, data) == 0);
        REQUIRE(device.type != CPU ||
                scoped(device, 1, (int64_t[]){4}, float32, "global.texture", &data) == -1);
        puts("scoped");
    }
}

static void use_pool(struct device device) {
#define MANAGER(space, type) \
    "_ZN3tvm7runtime" space "13MemoryManager20GetOrCreateAllocatorE" type "NS1_13AllocatorTypeE"
    void *(*get)(struct device, int) = linked(MANAGER("6memory", "8DLDevice"));
    int length = get ? 13 : 5;
    Dl_info info;
    const Elf64_Sym *symbol;
    void *vtable = dlsym(runtime, "_ZTVN3tvm7runtime6memory15PooledAllocatorE");
    if (vtable && dladdr1(vtable, &info, (void **)&symbol, RTLD_DL_SYMENT))
        length = (int)(symbol->st_size / sizeof(void *)) - 2;
    if (!get)
        get = linked(MANAGER("2vm", "8DLDevice"));
    if (!get)
        get = linked(MANAGER("2vm", "9DLContext"));
    if (!get)
        exit(1);
    void ***pool = get(device, POOLED);
    for (size_t size = MIB; size <= (size_t)4 * MIB; size += MIB) {
        struct buffer buffer =
            length >= 11 ? ((struct buffer(*)(void *, struct device, size_t, size_t, struct dtype))(
                               *pool)[2])(pool, device, size, 64, float32)
                         : ((struct buffer(*)(void *, size_t, size_t, struct dtype))(*pool)[2])(
                               pool, size, 64, float32);
        ((void (*)(void *, void *))(*pool)[length == 13 ? 6 : length == 5 ? 3 : 4])(pool, &buffer);
    }
    puts("pool");
}

static void *module_function(const void *module, const char *name) {
    void *function = NULL;
    FUNCTION("TVMModGetFunction", int, const void *, const char *, int, void **)
    (module, name, 0, &function);
    return function;
}

static void use_graph_executor(const void *kernels) {
    static const char graph[] = "{\"nodes\": [{\"op\": \"null\", \"name\": \"x\", \"inputs\": []}, "
                                "{\"op\": \"tvm_op\", \"name\": \"y\", \"inputs\": [[0, 0, 0]],"
                                " \"attrs\": {\"func_name\": \"fused_scratch\", \"num_inputs\": "
                                "\"1\", \"num_outputs\": \"1\", \"flatten_data\": \"0\"}}],"
                                " \"arg_nodes\": [0], \"node_row_ptr\": [0, 1, 2], \"heads\": [[1, "
                                "0, 0]], \"attrs\": {\"storage_id\": [\"list_int\", [0, 1]],"
                                " \"shape\": [\"list_shape\", [[100000], [100000]]], \"dltype\": "
                                "[\"list_str\", [\"float32\", \"float32\"]]}}";
    void *create = global("tvm.graph_executor.create", "tvm.graph_runtime.create");
    if (!create)
        return;
    const void *executor =
        CALL(create, VALUE(OLD_TEXT, pointer, graph), VALUE(OLD_MODULE, pointer, kernels),
             VALUE(OLD_INT, integer, CPU), VALUE(OLD_INT, integer, 0))
            .pointer;
    void *run = module_function(executor, "run");
    call(run, NULL, 0);
    FUNCTION("TVMFuncFree", int, void *)(run);
    FUNCTION("TVMModFree", int, const void *)(executor);
    puts("graph");
}

static void use_kernel(const char *path) {
    if (has_ffi()) {
        void *load = global("ffi.ModuleLoadFromFile", NULL);
        struct any module =
            load ? CALL(load, VALUE(FFI_TEXT, pointer, path))
                 : CALL(global("runtime.ModuleLoadFromFile", NULL), VALUE(FFI_TEXT, pointer, path),
                        VALUE(FFI_TEXT, pointer, "so"));
        struct any kernel =
            CALL(global("ffi.ModuleGetFunction", "runtime.ModuleGetFunction"), module,
                 VALUE(FFI_TEXT, pointer, "fused_scratch"), VALUE(FFI_BOOL, integer, 0));
        call(kernel.pointer, NULL, 0);
    } else {
        void *module;
        REQUIRE(FUNCTION("TVMModLoadFromFile", int, const char *, const char *,
                         void **)(path, "so", &module) == 0);
        call(module_function(module, "fused_scratch"), NULL, 0);
        use_graph_executor(module);
    }
    puts("kernel");
}

static void use_other_device(struct device device) {
    void *(*take)(int, int, uint64_t, int, int) = linked("TVMBackendAllocWorkspace");
    int (*give)(int, int, void *) = linked("TVMBackendFreeWorkspace");
    for (int i = 0; i < 2; i++)
        REQUIRE(give(device.type, device.id, take(device.type, device.id, 6000, 2, 32)) == 0);
    if (device.type == OPENCL && has_ffi())
        free_tensor(make_tensor(device, "global.texture"));
}

static void *open_library(const char *path, int scope) {
    void *library = dlopen(path, RTLD_LAZY | scope);
    require(library, library ? "" : dlerror());
    return library;
}

// Each runtime's tensors must come from, and go back to, that runtime.
static void use_pair(char **paths) {
    void *runtimes[2] = {open_library(paths[0], RTLD_LOCAL), open_library(paths[1], RTLD_LOCAL)};
    void *tensors[4];
    for (int i = 0; i < 8; i++) {
        runtime = runtimes[i % 2];
        if (i < 4)
            tensors[i] = make_tensor((struct device){CPU, 0}, "global");
        else
            free_tensor(tensors[i - 4]);
    }
    puts("pair");
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 4);
    if (strcmp(argv[1], "pair") == 0) {
        use_pair(argv + 2);
        return 0;
    }
    runtime = open_library(argv[2], strcmp(argv[1], "local") == 0 ? RTLD_LOCAL : RTLD_GLOBAL);
    struct device device = {argc > 4 ? (int)strtol(argv[4], NULL, 10) : CPU, 0};
    if (argc > 5)
        open_library(argv[5], RTLD_LOCAL);
    use_c_api(device, device.type == OPENCL ? "global.texture" : "global");
    void *tensor = make_tensor(device, "global");
    use_pool(device);
    if (device.type == CPU)
        use_kernel(argv[3]);
    else
        use_other_device(device);
    free_tensor(tensor);
    return 0;
}
