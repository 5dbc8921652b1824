// Uses tvmem.h around TVM's C calls, as C or as C++. It prints its usage while most is live.
#include "../../src/api/tvmem.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
void *TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t size, int code, int bits);
int TVMBackendFreeWorkspace(int device_type, int device_id, void *pointer);
#ifdef __cplusplus
}
#endif

enum { CPU = 1, FLOAT = 2, BLOCKS = 4 };

static void change_tags_before(int block) {
    if (block == 0)
        tvmem_tag_push("outer");
    if (block == 1) {
        tvmem_tag_push("inner");
        tvmem_tag_push(NULL);
    }
    if (block == 2) {
        tvmem_tag_pop();
        tvmem_tag_pop();
    }
    if (block == 3) {
        tvmem_tag_pop();
        tvmem_tag_pop(); // one too many
    }
}

int main(void) {
    void *blocks[BLOCKS];
    struct tvmem_usage usage;
    errno = EDOM;
    tvmem_phase(NULL);
    tvmem_phase("serve");
    if (errno != EDOM || dlerror())
        return 1;
#ifdef __cplusplus
    { tvmem::Tag ended("ended"); }
#endif
    // Small workspace from one place, which nothing but its tag tells apart.
    for (int i = 0; i < BLOCKS; i++) {
        change_tags_before(i);
        blocks[i] = TVMBackendAllocWorkspace(CPU, 0, 1000U << i, FLOAT, 32);
    }
    int found = tvmem_get_usage(&usage);
    printf("%d %" PRIu64 " %" PRIu64 "\n", found, usage.live_bytes, usage.rss_bytes);
    for (int i = BLOCKS; i-- > 0;)
        TVMBackendFreeWorkspace(CPU, 0, blocks[i]);
    return 0;
}
