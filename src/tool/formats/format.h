// What an output format provides. Each is one file that defines one of these; formats.c lists them.
#pragma once

#include "tool/analysis/views/groups.h"

#include <stdio.h>

enum { FORMAT_MAX_ROWS = 1000000 };

// All zero asks for the defaults.
struct format_options {
    enum grouping by;
    bool grouped; // the user gave --by or --top
    size_t top;   // rows to show; 0 for the format's default
    enum moment moment;
    bool whole_rss; // the peak RSS instead of the sites at `moment`
};

// The caller checks the stream afterwards.
struct format {
    const char *name;
    void (*write)(FILE *out, const struct report *report, const struct format_options *options);

    // For two reports or more. NULL if the format holds only one.
    void (*write_several)(FILE *out, const struct reports *reports,
                          const struct format_options *options);

    bool takes_grouping; // it heeds `by`, `grouped` and `top`
    bool takes_moment;   // it heeds `moment` and `whole_rss`
    bool is_binary;
};
