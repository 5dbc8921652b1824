// The state behind common/os/rank.h.
#include "common/os/rank.h"

THREAD_LOCAL unsigned ranks_held;
