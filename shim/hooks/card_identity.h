// Finds out which card a CUDA device is, and in what steps its driver hands out memory.
#pragma once

#include "common/base/device.h"

// A TVM runtime has been found. The first time, it has not used CUDA yet.
void card_identity_note_runtime(void);

// The driver has just allocated on the CUDA device. The first time, this tells the statistics.
void card_identity_note(struct device device);
