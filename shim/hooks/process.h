// Joins the shim to the process's forks and to its exit.
#pragma once

// Repeated calls do nothing. The first comes before any other library's constructor.
void process_prepare(void);
