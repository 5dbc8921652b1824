// Lets go of the descriptors that tvmem has passed on to the program. The other end of a pipe sees
// it close only once every process has closed it.
//
// Standard error is kept for the report. It goes too if the program closes it, or gives up a pipe
// that was also its standard output. The report then gets through only if that still has a reader.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

#define STREAMS_POLL_NS (100 * NS_PER_MS)

// Closes all that this process inherited, standard error too.
void streams_close_inherited(void);

// Call once the program has been forked.
void streams_release(void);

// While that is true, call streams_poll about every STREAMS_POLL_NS.
bool streams_need_polling(void);
void streams_poll(pid_t program);

// Call once the program has ended.
void streams_restore(void);
