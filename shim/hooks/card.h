// Asks TVM for a GPU's current stream, and CUDA for its free memory. It serves
// preload/track/gpu_pool.h.
#pragma once

#include "common/base/device.h"

void card_prepare(void);

// This DeviceAPI is about to allocate on the device. `stream_slot` is as in its layout.
void card_note_api(struct device device, void *api, int stream_slot);

// Finds out which card a CUDA device is, and in what steps its driver hands out memory.

// A TVM runtime has been found. The first time, it has not used CUDA yet.
void card_identity_note_runtime(void);

// The driver has just allocated on the CUDA device. The first time, this tells the statistics.
void card_identity_note(struct device device);
