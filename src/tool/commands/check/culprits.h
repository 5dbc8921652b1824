// After a condition has failed, shows where the memory went. `path` is the report's file.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

void culprits_of_peak(const struct terminal *terminal, const char *path,
                      const struct report *report, const char *device, enum gauge gauge);
void culprits_of_rss(const struct terminal *terminal, const char *path,
                     const struct report *report);
void culprits_of_rss_growth(const struct terminal *terminal, const char *path,
                            const struct report *baseline, const struct report *report);
void culprits_of_growth(const struct terminal *terminal, const struct report *baseline,
                        const struct report *report, const char *device);
