// The lock that the allocators share.
#include "preload/alloc/allocator.h"

#include "common/os/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void heap_lock(void) {
    rank_take(RANK_HEAP);
    pthread_mutex_lock(&mutex);
}

void heap_unlock(void) {
    pthread_mutex_unlock(&mutex);
    rank_drop(RANK_HEAP);
}
