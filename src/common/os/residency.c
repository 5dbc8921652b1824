// Reads the pagemap in /proc, and falls back on mincore. mincore needs no file, but cannot
// recognize the shared zero page, and a seccomp filter such as systemd's may kill the process for
// calling it.
#include "common/os/residency.h"

#include "common/os/os.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_PRESENT ((uint64_t)1 << 63)
#define PAGE_UNSHARED ((uint64_t)1 << 56)

enum { BATCH = 2048 };

struct residency residency_open(bool may_open_files) {
    int pagemap = may_open_files ? os_open("/proc/thread-self/pagemap", O_RDONLY) : -1;
    return (struct residency){.pagemap = pagemap,
                              .has_mincore = pagemap < 0 && prctl(PR_GET_SECCOMP) <= 0};
}

void residency_close(const struct residency *residency) {
    if (residency->pagemap >= 0)
        os_close(residency->pagemap);
}

// Sets each of `count` flags to 1 or 0. False if the pages cannot be asked about.
static bool ask(const struct residency *residency, uintptr_t page, size_t count, bool unshared,
                uint8_t flags[BATCH]) {
    if (residency->pagemap < 0)
        return syscall(SYS_mincore, page, count * os_page_bytes(), flags) == 0;
    uint64_t entries[BATCH];
    uint64_t wanted = PAGE_PRESENT | (unshared ? PAGE_UNSHARED : 0);
    if (syscall(SYS_pread64, residency->pagemap, entries, count * sizeof *entries,
                page / os_page_bytes() * sizeof *entries) != (long)(count * sizeof *entries))
        return false;
    for (size_t i = 0; i < count; i++)
        flags[i] = (entries[i] & wanted) == wanted; // NOLINT: the kernel has filled them in
    return true;
}

uint64_t residency_of(const struct residency *residency, uintptr_t start, uint64_t size,
                      bool unshared) {
    if (!residency_can_tell(residency))
        return size;
    uintptr_t end = start + size;
    uint64_t resident = 0;
    for (uintptr_t page = os_round_down_to_page(start); page < end;
         page += BATCH * os_page_bytes()) {
        uint8_t flags[BATCH] = {0};
        size_t count = min_u64(BATCH, os_round_up_to_page(end - page) / os_page_bytes());
        if (!ask(residency, page, count, unshared, flags))
            continue;
        for (size_t i = 0; i < count; i++)
            resident += (flags[i] & 1) * os_page_bytes();
        if (flags[0] & 1)
            resident -= excess(start, page);
        if (flags[count - 1] & 1)
            resident -= excess(page + count * os_page_bytes(), end);
    }
    return resident;
}
