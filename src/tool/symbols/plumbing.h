// Tells the user's frames from those of TVM, the C and C++ libraries and Python's own modules.
#pragma once

#include "tool/model/report.h"

bool plumbing_is_frame(const struct report_frame *frame);

// Both name the innermost frame of the user's own code. If there is none, they take a library's
// frame that is not plumbing. plumbing_python_line looks only at Python frames. The text belongs to
// the report, and is NULL if no frame qualifies.
const char *plumbing_location(const struct report_frames *frames, struct report *report);
const char *plumbing_python_line(const struct report_frames *frames, struct report *report);

// The frame that plumbing_python_line names, or NULL.
const struct report_frame *plumbing_python_frame(const struct report_frames *frames);

// A kernel's name from the symbols of a workspace stack, or NULL. The caller frees it.
char *plumbing_operator(const struct report_frames *frames);
