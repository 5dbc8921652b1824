// Closes tvmem's copies of the descriptors that it passed on to the program, since the other end of
// a pipe sees it close only once every process has closed it.
//
// Standard error is kept for the report. But tvmem closes that too if the program closes it, or if
// it was the same pipe as standard output and the program no longer has that pipe open. The report
// then gets through only if the pipe still has a reader.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

#define STREAMS_POLL_NS (100 * NS_PER_MS)

// Closes every inherited descriptor, including standard error.
void streams_close_inherited(void);

// Call once the program has been forked.
void streams_release(void);

// While streams_need_polling is true, call streams_poll about every STREAMS_POLL_NS.
bool streams_need_polling(void);
void streams_poll(pid_t program);

// Call once the program has ended. Reopens standard error if it was closed.
void streams_restore(void);
