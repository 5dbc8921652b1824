// Asks TVM and CUDA about a GPU. The CUDA runtime is called through the imports of TVM's own CUDA
// library, so that it is the same copy that TVM uses.
#include "hooks/card.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "common/os/proc.h"
#include "common/os/spare_stack.h"
#include "preload/state/settings.h"
#include "preload/state/thread.h"
#include "preload/stats/events.h"
#include "preload/track/gpu_pool.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { UUID_BYTES = 16, MAX_IDS = 256 };

// CUDA's CUmemAllocationProp, and the constants that go with it.
enum { ALLOCATION_PINNED = 1, LOCATION_DEVICE = 1, GRANULARITY_MINIMUM = 0 };
struct allocation_kind {
    int type, handle_types, location, id;
    uint64_t unused[2];
};

typedef void *stream_method(void *self, struct device);
typedef int set_device_function(int id);
typedef int memory_function(size_t *available, size_t *capacity);
typedef int uuid_function(uint8_t uuid[UUID_BYTES], int id);
typedef int name_function(char *name, int size, int id);
typedef int step_function(size_t *step, const struct allocation_kind *kind, int option);

struct driver {
    name_function *name, *bus_id;
    uuid_function *uuid, *uuid_of_whole_card;
    step_function *step;
};

static void *_Atomic apis[DEVICE_ROCM + 1];
static atomic_int stream_slots[DEVICE_ROCM + 1];

static set_device_function *_Atomic cuda_set_device;
static memory_function *_Atomic cuda_memory;

static atomic_bool is_noted[MAX_IDS];

// A hash of CUDA's environment variables, and the pid, at the time when TVM was loaded.
static _Atomic uint64_t first_variables;
static _Atomic pid_t first_pid;

void card_note_api(struct device device, void *api, int stream_slot) {
    if (!device_is_gpu(device.type) || apis[device.type] == api)
        return;
    if (apis[device.type]) { // a second runtime: its streams look like the first's
        stream_slots[device.type] = 0;
        return;
    }
    if (!stream_slot && settings()->gpu_pool == GPU_POOL_FIT)
        log_warn("the GPU's pool is left as it is: 'fit' needs TVM 0.16, which tells the stream");
    stream_slots[device.type] = stream_slot;
    apis[device.type] = api;
}

static bool find_stream(struct device device, uintptr_t *stream) {
    void *api = device_is_gpu(device.type) ? apis[device.type] : NULL;
    int slot = api ? stream_slots[device.type] : 0;
    if (!slot)
        return false;
    stream_method *const *vtable = *(stream_method ***)api;
    // Under Vulkan, TVM keeps a stream for each thread but has no handle for it.
    *stream =
        device.type == DEVICE_VULKAN ? thread_current->id : (uintptr_t)vtable[slot](api, device);
    return true;
}

static void read_slot(void **slot, void *function) {
    *(void **)function = *slot;
}

// The function that an import is bound to. With lazy binding it is NULL until TVM has called it.
static void *bound_import(const struct image *image, const char *name) {
    void *function = NULL;
    image_each_slot(image, name, read_slot, &function);
    return image_holds(image, (uintptr_t)function, 1, PF_X) ? NULL : function;
}

static void find_cuda(void *api) {
    struct image image;
    if (!loaded_find(*(uintptr_t *)api, &image))
        return;
    cuda_set_device = bound_import(&image, "cudaSetDevice");
    cuda_memory = bound_import(&image, "cudaMemGetInfo");
}

static bool find_memory(struct device device, struct card_memory *memory) {
    if (device.type != DEVICE_CUDA || !apis[DEVICE_CUDA])
        return false;
    if (!cuda_set_device || !cuda_memory)
        find_cuda(apis[DEVICE_CUDA]);
    set_device_function *set_device = cuda_set_device;
    memory_function *measure = cuda_memory;
    return set_device && measure && set_device(device.id) == 0 &&
           measure(&memory->available, &memory->capacity) == 0;
}

void card_prepare(void) {
    gpu_pool_cards = (struct card_probe){.stream = find_stream, .memory = find_memory};
}

static bool seek_driver(char *line, void *context) {
    struct driver *driver = context;
    const char *file = strrchr(line, '/');
    struct image image;
    if (!driver->name && file && strncmp(file, "/libcuda", strlen("/libcuda")) == 0 &&
        loaded_find(strtoull(line, NULL, 16), &image))
        *driver =
            (struct driver){.name = image_symbol(&image, "cuDeviceGetName", NULL),
                            .bus_id = image_symbol(&image, "cuDeviceGetPCIBusId", NULL),
                            .uuid = image_symbol(&image, "cuDeviceGetUuid_v2", NULL),
                            .uuid_of_whole_card = image_symbol(&image, "cuDeviceGetUuid", NULL),
                            .step = image_symbol(&image, "cuMemGetAllocationGranularity", NULL)};
    return true;
}

// Finds libcuda through /proc. TVM's imports may not be bound yet, and walking the loader's list
// would need the loader's lock.
static void find_driver(void *driver) {
    char text[8 * PATH_MAX];
    proc_each_piece_in(text, sizeof text, 0, "maps", '\n', seek_driver, driver);
}

// Formats a UUID as nvidia-smi does.
static void write_uuid(char id[LEDGER_CARD_BYTES], const char *prefix, const uint8_t *uuid) {
    id = stpcpy(id, prefix);
    for (int i = 0; i < UUID_BYTES; i++)
        id += snprintf(id, sizeof "-00", "%s%02x", i <= 10 && i != 2 && i % 2 == 0 ? "-" : "",
                       uuid[i]);
}

// A name such as "A100 MIG 1c.3g.20gb" means a compute instance that shares its memory with others.
static bool ask_driver(const struct driver *driver, int id, struct ledger_card *card) {
    char name[256] = "";
    uint8_t uuid[UUID_BYTES];
    if (!driver->name || driver->name(name, sizeof name - 1, id) != 0)
        return false;
    const char *instance = strstr(name, " MIG ");
    uuid_function *ask = driver->uuid || instance ? driver->uuid : driver->uuid_of_whole_card;
    if (ask && ask(uuid, id) == 0) {
        card->naming = instance && strstr(instance, "c.") ? CARD_BY_INSTANCE : CARD_BY_UUID;
        write_uuid(card->id, instance ? "MIG" : "GPU", uuid);
    } else if (!instance && driver->bus_id &&
               driver->bus_id(card->id, sizeof card->id - 1, id) == 0) {
        card->naming = CARD_BY_BUS_ID;
    }
    return card->naming != CARD_UNNAMED;
}

static uint64_t hash_variable(uint64_t seed, const char *name) {
    const char *value = getenv(name);
    return value ? hash_bytes(seed, value, strlen(value)) : seed;
}

static uint64_t hash_variables(void) {
    return hash_variable(hash_variable(1, "CUDA_VISIBLE_DEVICES"), "CUDA_DEVICE_ORDER");
}

void card_note_runtime(void) {
    if (first_pid)
        return;
    first_variables = hash_variables();
    first_pid = getpid();
}

static void name_by_index(struct ledger_card *card, unsigned long index) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    card->naming = order && strcmp(order, "PCI_BUS_ID") == 0 ? CARD_BY_BUS_ORDER : CARD_BY_INDEX;
    snprintf(card->id, sizeof card->id, "%lu", index);
}

// CUDA reads its variables only once, so if they have changed since TVM was loaded, there is no
// telling which value it saw. A forked child is the exception: it can use CUDA only by initializing
// it itself, so its own values count.
static void ask_variables(int id, struct ledger_card *card) {
    if (first_pid == getpid() && first_variables != hash_variables())
        return;
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry) {
        name_by_index(card, (unsigned long)id);
        return;
    }
    for (; id > 0 && *entry; entry++)
        id -= *entry == ',';
    entry += strspn(entry, " ");
    bool is_instance = strncmp(entry, "MIG-", strlen("MIG-")) == 0;
    if (is_instance || strncmp(entry, "GPU-", strlen("GPU-")) == 0) {
        card->naming = is_instance ? CARD_BY_INSTANCE : CARD_BY_UUID;
        snprintf(card->id, sizeof card->id, "%.*s", (int)strcspn(entry, ", "), entry);
    } else if (*entry >= '0' && *entry <= '9') {
        name_by_index(card, strtoul(entry, NULL, 10));
    }
}

static uint64_t ask_step(const struct driver *driver, int id) {
    struct allocation_kind kind = {
        .type = ALLOCATION_PINNED, .location = LOCATION_DEVICE, .id = id};
    size_t step = 0;
    bool is_told = driver->step && driver->step(&step, &kind, GRANULARITY_MINIMUM) == 0;
    return is_told && step <= 1024 * MIB ? step : 0;
}

// Names the card by its UUID, or else by its bus id, or else by its entry in CUDA_VISIBLE_DEVICES
// together with CUDA_DEVICE_ORDER. The driver is asked only after it has allocated, and only
// through calls that need no context and leave CUDA's last error alone.
//
// Threads that get here at the same time each ask, so that none of them counts a block before the
// driver's allocation granularity is known.
NOINLINE static void identify(struct device device) {
    if (!settings_active() || lock_reentered())
        return;
    int saved = errno;
    struct driver driver = {0};
    spare_stack_run(find_driver, &driver);
    struct ledger_card card = {.step = ask_step(&driver, device.id)};
    if (!ask_driver(&driver, device.id, &card))
        ask_variables(device.id, &card);
    lock_take();
    event_card(device, card);
    lock_drop();
    is_noted[device.id] = true;
    errno = saved;
}

void card_identify(struct device device) {
    if ((unsigned)device.id < MAX_IDS && !is_noted[device.id])
        identify(device);
}
