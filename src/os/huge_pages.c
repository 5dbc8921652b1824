// The kernel would collapse pages whatever the system's setting, so that is heeded here.
#include "os/huge_pages.h"

#include "os/os.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { ADVICE_COLLAPSE = 25 }; // which older headers lack

bool huge_pages_can_collapse(void) {
    char setting[64];
    int saved = errno;
    bool can =
        os_read_file("/sys/kernel/mm/transparent_hugepage/enabled", setting, sizeof setting) &&
        !strstr(setting, "[never]") && madvise(NULL, 0, ADVICE_COLLAPSE) == 0;
    errno = saved;
    return can;
}

bool huge_pages_collapse(uintptr_t start, size_t size) {
    return madvise((void *)start, size, ADVICE_COLLAPSE) == 0 || errno == EAGAIN;
}
