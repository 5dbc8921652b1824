// Sets the library up, and registers its fork and exit handlers.
#pragma once

// Repeated calls do nothing. The first comes before any other library's constructor.
void process_prepare(void);
