// The tags that the calling thread has opened. They nest, and neither function needs TVM loaded.
#pragma once

// One that has no name or no room changes nothing, nor do those within it.
void tags_push(const char *name);

// Does nothing if none is open.
void tags_pop(void);
