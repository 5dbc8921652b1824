// A stand-in for libcudart and libcuda, on which TVM's real CUDA runtime runs. It has two cards and
// keeps its own accounts, with which the tests compare tvmem's. Kernels and copies do nothing.
//
// A handle is an address that faults when the host reads it, and is never given out twice. The
// program is aborted if it hands the driver one that is freed or of the other card.
//
// Memory goes out in steps of 2 MiB. Blocks of up to 1 MiB share a step, and larger ones are
// rounded up. The bus has the cards in the reverse of the default order. CUDA_VISIBLE_DEVICES and
// CUDA_DEVICE_ORDER are read once, when a card is first looked for.
//
// STANDIN_CUDA_OLD      if set, it reports no UUID and no step size; if 2, no bus id either
// STANDIN_CUDA_MIG      a profile such as 3g.20gb, of which the two are then instances on one GPU
// STANDIN_CUDA_MIB      each card's capacity (default 81920)
// STANDIN_CUDA_BOASTS   if set, a card always says that it is empty
// STANDIN_CUDA_LOG      a file that gets a line for each call that matters to memory
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    UNSUPPORTED = 801,
    IN_CAPTURE = 900,
    SPOILED = 901
};
enum { CARDS = 2, MOST_BLOCKS = 1 << 18, MOST_STREAMS = 1 << 12, MOST_IN_GRAPH = 1024 };
enum { HANDLE_ALIGNMENT = 256, DEVICE_TO_HOST = 2 };

#define HANDLE_SPACE ((size_t)1 << 42)
#define STEP ((size_t)2 << 20)
#define UUID_START "GPU-c"

struct stream {
    uint64_t epoch; // rises whenever all of its work is known to be done
    struct graph *capture;
};

struct block {
    char *start;
    size_t size;
    int card;
    bool is_freed;
    struct block *first_in_step; // of a small block; only that first block uses the next two
    size_t step_used, step_blocks;
    const struct stream *last_stream; // the last to use the block, in `last_epoch`
    uint64_t last_epoch;
};

struct graph {
    bool is_spoiled;
    size_t count;
    const void *handles[MOST_IN_GRAPH];
};

struct kernel {
    uint64_t pointers; // a bit for each parameter that is one
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct block blocks[MOST_BLOCKS];
static struct block *by_address[MOST_BLOCKS];
static struct stream streams[MOST_STREAMS];
static size_t block_count, stream_count = CARDS; // the first ones are the cards' default streams
static size_t held[CARDS];                       // in whole steps
static struct block *open_step[CARDS]; // the first block of the step that small ones go to
static char *first_handle, *next_handle;
static int visible[CARDS], visible_count = -1;
static struct graph *open_capture;
static __thread int device, last_error;

// A test may set it. It is called at the start of each cudaMalloc.
void (*standin_before_malloc)(size_t size);

static void unlock(const int *unused) {
    pthread_mutex_unlock(&mutex);
}
#define LOCKED __attribute__((cleanup(unlock))) const int locked = pthread_mutex_lock(&mutex)

static void note(const char *format, ...) {
    static FILE *file;
    const char *path = getenv("STANDIN_CUDA_LOG");
    if (!file && !(path && (file = fopen(path, "a"))))
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fflush(file);
}

static void require(bool holds, const char *fault) {
    if (!holds) {
        fprintf(stderr, "stand-in driver: %s\n", fault);
        abort();
    }
}

static size_t capacity(void) {
    const char *mib = getenv("STANDIN_CUDA_MIB");
    return (mib ? strtoul(mib, NULL, 10) : 81920) << 20;
}

static void find_cards(void) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int reversed = order && strcmp(order, "PCI_BUS_ID") == 0;
    list = list ? list : "0,1";
    for (visible_count = 0; *list && visible_count < CARDS; list += *list == ',') {
        bool by_uuid = *list > '9';
        int number = list[by_uuid ? strlen(UUID_START) : 0] - '0';
        require(number >= 0 && number < CARDS, "no such card");
        visible[visible_count++] = by_uuid ? number : number ^ reversed;
        list += strcspn(list, ",");
    }
}

// -1 if the device does not exist.
static int card_of(int number) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_cards);
    return number >= 0 && number < visible_count ? visible[number] : -1;
}

static int current_card(void) {
    return card_of(device);
}

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static struct block *block_at(const void *handle) {
    size_t low = 0;
    for (size_t high = block_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(by_address[middle]->start <= (const char *)handle ? &low : &high) = middle;
    }
    struct block *block = by_address[low];
    require(block && (size_t)((const char *)handle - block->start) < block->size, "no such handle");
    require(!block->is_freed, "use after free");
    return block;
}

static struct stream *stream_or_default(struct stream *stream) {
    return stream ? stream : &streams[current_card()];
}

// A race is work on a block whose last work, on another stream, may not be done.
static void use(const void *handle, struct stream *stream) {
    struct block *block = block_at(handle);
    require(block->card == current_card(), "a handle of the other card");
    stream = stream_or_default(stream);
    if (stream->capture) {
        require(stream->capture->count < MOST_IN_GRAPH, "the graph is too large");
        stream->capture->handles[stream->capture->count++] = handle;
        return;
    }
    if (block->last_stream && block->last_stream != stream &&
        block->last_stream->epoch == block->last_epoch)
        note("race %d %zu\n", block->card, block->size);
    block->last_stream = stream;
    block->last_epoch = stream->epoch;
}

static bool spoils_capture(void) {
    if (open_capture)
        open_capture->is_spoiled = true;
    return open_capture;
}

// Memory.

static void change_held(int card, size_t bytes, bool more) {
    held[card] = more ? held[card] + bytes : held[card] - bytes;
    if (bytes)
        note("taken %d %zu\n", card, held[card]);
}

static char *take_addresses(size_t bytes) {
    if (!first_handle) {
        char *space = mmap(NULL, HANDLE_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(space != MAP_FAILED, "out of handles");
        first_handle = next_handle = space + (STEP - (uintptr_t)space % STEP);
    }
    next_handle += bytes;
    return next_handle - bytes;
}

// `bytes` is the size of the new steps that the allocation needs.
static struct block *place(int card, size_t size, size_t bytes) {
    require(block_count < MOST_BLOCKS, "out of handles");
    struct block *block = &blocks[block_count];
    *block = (struct block){.start = take_addresses(bytes), .size = size, .card = card};
    if (size <= STEP / 2) {
        if (bytes || !open_step[card])
            open_step[card] = block;
        struct block *first = open_step[card];
        block->first_in_step = first;
        block->start = first->start + first->step_used;
        first->step_used += round_up(size, HANDLE_ALIGNMENT);
        first->step_blocks++;
    }
    size_t at = block_count++;
    for (; at && by_address[at - 1]->start > block->start; at--)
        by_address[at] = by_address[at - 1];
    by_address[at] = block;
    change_held(card, bytes, true);
    return block;
}

static void release(const struct block *block) {
    struct block *first = block->first_in_step;
    if (first && --first->step_blocks)
        return;
    if (first && first == open_step[block->card])
        open_step[block->card] = NULL;
    change_held(block->card, round_up(block->size, STEP), false);
}

int cudaMalloc(void **handle, size_t size) {
    if (standin_before_malloc)
        standin_before_malloc(size);
    LOCKED;
    if (spoils_capture())
        return last_error = IN_CAPTURE;
    int card = current_card();
    bool shares = size <= STEP / 2 && open_step[card] && open_step[card]->step_used + size <= STEP;
    size_t bytes = shares ? 0 : round_up(size, STEP);
    if (size > capacity() || bytes > capacity() - held[card]) {
        note("refuse %d %zu\n", card, size);
        return last_error = OUT_OF_MEMORY;
    }
    *handle = size ? place(card, size, bytes)->start : NULL;
    if (size)
        note("malloc %d %zu\n", card, size);
    return SUCCESS;
}

int cudaFree(void *handle) {
    LOCKED;
    if (spoils_capture())
        return last_error = IN_CAPTURE;
    if (!handle)
        return SUCCESS;
    struct block *block = block_at(handle);
    require(block->start == handle, "a free in the middle of a block");
    block->is_freed = true;
    release(block);
    for (size_t i = 0; i < stream_count; i++) // it waits for all work
        streams[i].epoch++;
    note("free %d %zu\n", block->card, block->size);
    return SUCCESS;
}

int cudaMemGetInfo(size_t *available, size_t *total) {
    LOCKED;
    *total = capacity();
    *available = *total - (getenv("STANDIN_CUDA_BOASTS") ? 0 : held[current_card()]);
    note("info %d 0\n", current_card());
    return SUCCESS;
}

int cudaMallocHost(void **pointer, size_t size) {
    return posix_memalign(pointer, HANDLE_ALIGNMENT, size) ? OUT_OF_MEMORY : SUCCESS;
}

int cudaFreeHost(void *pointer) {
    free(pointer);
    return SUCCESS;
}

static bool is_handle(const void *pointer) {
    return block_count && (size_t)((const char *)pointer - first_handle) < HANDLE_SPACE;
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, struct stream *stream) {
    LOCKED;
    if (size && is_handle(from))
        use((const char *)from + size - 1, stream);
    if (size && is_handle(to))
        use((const char *)to + size - 1, stream);
    if (kind == DEVICE_TO_HOST)
        memset(to, 0, size);
    return SUCCESS;
}

int cudaMemcpyPeerAsync(void *to, int to_card, const void *from, int from_card) {
    LOCKED;
    require(block_at(to)->card == card_of(to_card) && block_at(from)->card == card_of(from_card),
            "the wrong card");
    return SUCCESS;
}

// Kernels. A module is its CUDA source, which shows which parameters are handles.

int cuModuleLoadData(char **module, const char *source) {
    *module = strdup(source);
    return SUCCESS;
}

int cuModuleUnload(char *module) {
    free(module);
    return SUCCESS;
}

int cuModuleGetFunction(struct kernel **kernel, const char *module, const char *name) {
    char opening[256];
    snprintf(opening, sizeof opening, " %s(", name);
    const char *at = strstr(module, opening);
    require(at, "no such kernel");
    *kernel = calloc(1, sizeof **kernel);
    for (int parameter = 0; *at != ')'; at++) {
        parameter += *at == ',';
        (*kernel)->pointers |= (uint64_t)(*at == '*') << parameter;
    }
    return SUCCESS;
}

struct launch {
    unsigned grid[3], block[3], shared_bytes;
    struct stream *stream;
};

int cuLaunchKernelEx(const struct launch *launch, const struct kernel *kernel, void ***parameters) {
    LOCKED;
    for (uint64_t left = kernel->pointers; left; left &= left - 1)
        use(*parameters[__builtin_ctzl(left)], launch->stream);
    note("launch %d 0\n", current_card());
    return SUCCESS;
}

// Streams and graphs.

int cudaStreamCreate(struct stream **stream) {
    LOCKED;
    require(stream_count < MOST_STREAMS, "out of streams");
    *stream = &streams[stream_count++];
    return SUCCESS;
}
int cudaStreamCreateWithFlags(struct stream **stream) __attribute__((alias("cudaStreamCreate")));

int cudaStreamSynchronize(struct stream *stream) {
    LOCKED;
    stream_or_default(stream)->epoch++;
    return SUCCESS;
}

int cudaStreamBeginCapture(struct stream *stream) {
    LOCKED;
    stream->capture = open_capture = calloc(1, sizeof *open_capture);
    note("capture %d 0\n", current_card());
    return SUCCESS;
}

int cudaStreamEndCapture(struct stream *stream, struct graph **graph) {
    LOCKED;
    *graph = stream->capture;
    stream->capture = open_capture = NULL;
    return (*graph)->is_spoiled ? last_error = SPOILED : SUCCESS;
}

int cudaGraphInstantiate(struct graph **runnable, struct graph *graph) {
    *runnable = graph;
    return graph->is_spoiled ? SPOILED : SUCCESS;
}

int cudaGraphLaunch(const struct graph *graph, struct stream *stream) {
    LOCKED;
    for (size_t i = 0; i < graph->count; i++)
        use(graph->handles[i], stream);
    note("replay %d 0\n", current_card());
    return SUCCESS;
}

// Cards and errors.

int cudaSetDevice(int number) {
    if (card_of(number) < 0)
        return last_error = INVALID_DEVICE;
    device = number;
    return SUCCESS;
}

int cudaGetDevice(int *number) {
    *number = device;
    return SUCCESS;
}

int cudaGetDeviceCount(int *count) {
    card_of(0);
    *count = visible_count;
    return SUCCESS;
}

int cudaDeviceGetAttribute(int *value, int attribute) {
    enum { SHARED_BYTES = 8, WARP = 10, MAJOR = 75, MINOR = 76 };
    static const int values[] = {[SHARED_BYTES] = 48 << 10, [WARP] = 32, [MAJOR] = 8, [MINOR] = 6};
    *value = attribute <= MINOR && values[attribute] ? values[attribute] : 1024;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size) {
    const char *profile = getenv("STANDIN_CUDA_MIG");
    snprintf(name, size, "stand-in%s%s", profile ? " MIG " : "", profile ? profile : "");
    return SUCCESS;
}

// GPU-c0c0c0c0-c0c0-... for the first card, and c1 for the second.
int cuDeviceGetUuid_v2(unsigned char uuid[16], int number) {
    if (getenv("STANDIN_CUDA_OLD"))
        return UNSUPPORTED;
    memset(uuid, 0xc0 + card_of(number), 16);
    return card_of(number) < 0 ? INVALID_DEVICE : SUCCESS;
}

int cuDeviceGetPCIBusId(char *id, int size, int number) {
    const char *age = getenv("STANDIN_CUDA_OLD");
    if (age && *age == '2')
        return UNSUPPORTED;
    snprintf(id, size, "0000:%02d:00.0", CARDS - card_of(number));
    return SUCCESS;
}

int cuMemGetAllocationGranularity(size_t *step, const int kind[8], int option) {
    require(kind[0] == 1 && kind[2] == 1 && card_of(kind[3]) >= 0 && !option,
            "not a card's memory");
    *step = STEP;
    return getenv("STANDIN_CUDA_OLD") ? UNSUPPORTED : SUCCESS;
}

int cudaPeekAtLastError(void) {
    return last_error;
}

int cudaGetLastError(void) {
    int error = last_error;
    last_error = SUCCESS;
    return error;
}

const char *cudaGetErrorString(int error) {
    return error == OUT_OF_MEMORY ? "out of memory" : error ? "refused" : "no error";
}
const char *cudaGetErrorName(int error) __attribute__((alias("cudaGetErrorString")));

int cuGetErrorString(int error, const char **text) {
    *text = cudaGetErrorString(error);
    return SUCCESS;
}
int cuGetErrorName(int error, const char **text) __attribute__((alias("cuGetErrorString")));

// The runtime imports these too.

static int succeed(void) {
    return SUCCESS;
}
#define HARMLESS(name) int name(void) __attribute__((alias("succeed")))
HARMLESS(cuFuncSetAttribute);
HARMLESS(cudaGraphDestroy);
HARMLESS(cudaGraphExecDestroy);
HARMLESS(cudaStreamDestroy);

static void lack(void) {
    require(false, "a function that it lacks was called");
}
#define LACKING(name) void name(void) __attribute__((alias("lack")))
LACKING(cuTensorMapEncodeTiled);
LACKING(cudaEventCreate);
LACKING(cudaEventDestroy);
LACKING(cudaEventElapsedTime);
LACKING(cudaEventRecord);
LACKING(cudaEventSynchronize);
LACKING(cudaGetDeviceProperties);
LACKING(cudaStreamWaitEvent);
