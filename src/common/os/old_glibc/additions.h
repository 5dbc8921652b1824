// Supplies what glibc added after 2.28. With a glibc before 2.32, meson includes this at the top of
// every file.
#pragma once
#ifndef __ASSEMBLER__

#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel may be newer than the headers.
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif

#if !__GLIBC_PREREQ(2, 30)
static inline pid_t gettid(void) {
    return (pid_t)syscall(SYS_gettid);
}

static inline int tgkill(pid_t process, pid_t thread, int signal) {
    return (int)syscall(SYS_tgkill, process, thread, signal);
}
#endif

#if !__GLIBC_PREREQ(2, 32)
// Unlike strerror, it loads no translation, and so takes no lock and no memory.
static inline const char *strerrordesc_np(int error) {
    const char *text = error >= 0 && error < _sys_nerr ? _sys_errlist[error] : NULL;
    return text ? text : "Unknown error";
}
#endif

#endif
