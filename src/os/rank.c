// The state behind os/rank.h.
#include "os/rank.h"

THREAD_LOCAL unsigned ranks_held;
