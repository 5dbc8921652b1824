// Tells the user's frames from those of TVM, the C and C++ libraries and Python's own modules.
#pragma once

#include "report/model/report.h"

bool plumbing_is_frame(const struct report_frame *frame);

// The innermost frame of the user's own code, or failing that of any code that is not plumbing.
// With `python`, only Python frames count. NULL if there is none.
const struct report_frame *plumbing_user_frame(const struct report_frames *frames, bool python);

// A kernel's name from the symbols of a workspace stack, or NULL. The caller frees it.
char *plumbing_operator(const struct report_frames *frames);
