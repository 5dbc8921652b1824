// When preloaded, treats new anonymous mappings as transparent huge pages on `always` would.
// glibc's own mappings do not come this way.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *wanted, size_t size, int protection, int flags, int fd, off_t offset) {
    void *pages = (void *)syscall(SYS_mmap, wanted, size, protection, flags, fd, offset);
    if (pages != MAP_FAILED && (flags & MAP_ANONYMOUS))
        madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

__typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
