// CUDA is called through the references of TVM's own CUDA library, so it is the copy that TVM uses.
#include "hooks/card.h"

#include "common/base/log.h"
#include "common/os/loaded.h"
#include "preload/state/settings.h"
#include "preload/state/thread.h"
#include "preload/track/cards.h"

#include <stdatomic.h>

typedef void *stream_method(void *self, struct device);
typedef int set_device_function(int id);
typedef int memory_function(size_t *available, size_t *capacity);

static void *_Atomic apis[DEVICE_ROCM + 1];
static atomic_int stream_slots[DEVICE_ROCM + 1];

static set_device_function *_Atomic cuda_set_device;
static memory_function *_Atomic cuda_memory;

void card_note_api(struct device device, void *api, int stream_slot) {
    if (!device_is_gpu(device.type) || apis[device.type] == api)
        return;
    if (apis[device.type]) { // a second runtime, whose streams cannot be told from the first's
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
    // Under Vulkan, TVM gives each thread a stream that it does not name.
    *stream =
        device.type == DEVICE_VULKAN ? thread_current->id : (uintptr_t)vtable[slot](api, device);
    return true;
}

static void read_slot(void **slot, void *function) {
    *(void **)function = *slot;
}

// NULL until TVM has called it, if the loader binds it lazily.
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
    cards = (struct card_probe){.stream = find_stream, .memory = find_memory};
}
