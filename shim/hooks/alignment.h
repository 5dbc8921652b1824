// Learns how a runtime aligns its workspace, by asking it for one block.
#pragma once

#include "abi/abi.h"

// Makes tvmem's workspace as aligned as this runtime's own. Call outside any request.
void alignment_learn(const struct workspace_methods *methods, struct device device);

// Is the running call the one that alignment_learn makes? Then it must go to TVM unrecorded.
// `alignment` is what TVM asks for, or 0.
bool alignment_is_probe(size_t alignment);
