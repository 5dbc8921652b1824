// A stand-in for libcudart and libcuda, on which TVM's real CUDA runtime runs. It has two cards and
// keeps its own accounts, with which the tests compare tvmem's. Kernels and copies do nothing.
//
// A handle is an address that faults when the host reads it, and is never given out twice. The
// program is aborted if it hands the driver one that is freed or of the other card.
//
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

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, IN_CAPTURE = 900, SPOILED = 901 };
enum { CARDS = 2, MOST_BLOCKS = 1 << 18, MOST_STREAMS = 1 << 12, MOST_IN_GRAPH = 1024 };
enum { HANDLE_ALIGNMENT = 256, DEVICE_TO_HOST = 2 };

#define HANDLE_SPACE ((size_t)1 << 42)

struct stream {
    uint64_t epoch; // rises whenever all of its work is known to be done
    struct graph *capture;
};

struct block {
    char *start;
    size_t size;
    int card;
    bool is_freed;
    const struct stream *last_stream; // that got work on it, in `last_epoch`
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
static struct block blocks[MOST_BLOCKS]; // by rising address
static struct stream streams[MOST_STREAMS];
static size_t block_count, stream_count = CARDS; // the first ones are the cards' default streams
static size_t held[CARDS];
static char *next_handle;
static struct graph *open_capture;
static __thread int card, last_error;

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

static struct block *block_at(const void *handle) {
    size_t low = 0;
    for (size_t high = block_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(blocks[middle].start <= (const char *)handle ? &low : &high) = middle;
    }
    struct block *block = &blocks[low];
    require((size_t)((const char *)handle - block->start) < block->size, "no such handle");
    require(!block->is_freed, "use after free");
    return block;
}

static struct stream *stream_or_default(struct stream *stream) {
    return stream ? stream : &streams[card];
}

// A race is work on a block whose last work, on another stream, may not be done.
static void use(const void *handle, struct stream *stream) {
    struct block *block = block_at(handle);
    require(block->card == card, "a handle of the other card");
    stream = stream_or_default(stream);
    if (stream->capture) {
        require(stream->capture->count < MOST_IN_GRAPH, "the graph is too large");
        stream->capture->handles[stream->capture->count++] = handle;
        return;
    }
    if (block->last_stream && block->last_stream != stream &&
        block->last_stream->epoch == block->last_epoch)
        note("race %d %zu\n", card, block->size);
    block->last_stream = stream;
    block->last_epoch = stream->epoch;
}

static bool spoils_capture(void) {
    if (open_capture)
        open_capture->is_spoiled = true;
    return open_capture;
}

// Memory.

int cudaMalloc(void **handle, size_t size) {
    LOCKED;
    if (spoils_capture())
        return last_error = IN_CAPTURE;
    if (size > capacity() - held[card]) {
        note("refuse %d %zu\n", card, size);
        return last_error = OUT_OF_MEMORY;
    }
    *handle = NULL;
    if (!size)
        return SUCCESS;
    if (!next_handle)
        next_handle = mmap(NULL, HANDLE_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(next_handle != MAP_FAILED && block_count < MOST_BLOCKS, "out of handles");
    blocks[block_count++] = (struct block){.start = next_handle, .size = size, .card = card};
    *handle = next_handle;
    next_handle += (size / HANDLE_ALIGNMENT + 1) * HANDLE_ALIGNMENT;
    held[card] += size;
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
    held[block->card] -= block->size;
    for (size_t i = 0; i < stream_count; i++) // it waits for all work
        streams[i].epoch++;
    note("free %d %zu\n", block->card, block->size);
    return SUCCESS;
}

int cudaMemGetInfo(size_t *available, size_t *total) {
    LOCKED;
    *total = capacity();
    *available = *total - (getenv("STANDIN_CUDA_BOASTS") ? 0 : held[card]);
    note("info %d 0\n", card);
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
    return block_count && (size_t)((const char *)pointer - blocks[0].start) < HANDLE_SPACE;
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
    require(block_at(to)->card == to_card && block_at(from)->card == from_card, "the wrong card");
    return SUCCESS;
}

// Kernels. A module is its CUDA source, which tells the parameters that are handles.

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
    note("launch %d 0\n", card);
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
    note("capture %d 0\n", card);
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
    note("replay %d 0\n", card);
    return SUCCESS;
}

// Cards and errors.

int cudaSetDevice(int number) {
    if (number < 0 || number >= CARDS)
        return last_error = INVALID_DEVICE;
    card = number;
    return SUCCESS;
}

int cudaGetDevice(int *number) {
    *number = card;
    return SUCCESS;
}

int cudaGetDeviceCount(int *count) {
    *count = CARDS;
    return SUCCESS;
}

int cudaDeviceGetAttribute(int *value, int attribute) {
    enum { SHARED_BYTES = 8, WARP = 10, MAJOR = 75, MINOR = 76 };
    static const int values[] = {[SHARED_BYTES] = 48 << 10, [WARP] = 32, [MAJOR] = 8, [MINOR] = 6};
    *value = attribute <= MINOR && values[attribute] ? values[attribute] : 1024;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size) {
    snprintf(name, size, "stand-in");
    return SUCCESS;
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
