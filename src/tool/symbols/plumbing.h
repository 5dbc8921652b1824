// Tells the user's frames from those of TVM, the C and C++ libraries and Python's own modules.
#pragma once

#include "tool/model/report.h"

bool plumbing_is_frame(const struct report_frame *frame);

// Both name the innermost frame of the user's own code, or failing that of any code that is not
// plumbing. For the second only Python frames count. The text is the report's, or NULL.
const char *plumbing_location(const struct report_frames *frames, struct report *report);
const char *plumbing_python_line(const struct report_frames *frames, struct report *report);

// A kernel's name from the symbols of a workspace stack, or NULL. The caller frees it.
char *plumbing_operator(const struct report_frames *frames);
