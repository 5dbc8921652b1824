// The tags that the calling thread has opened. They nest, and neither function needs TVM loaded.
#pragma once

// A tag with an empty name, or for which there is no room, is ignored, as are those nested in it.
void tags_push(const char *name);

// Does nothing if none is open.
void tags_pop(void);
