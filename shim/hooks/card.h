// Asks TVM for a GPU's current stream, and CUDA for its free memory. It serves
// preload/track/cards.h.
#pragma once

#include "common/base/device.h"

void card_prepare(void);

// This DeviceAPI is about to allocate on the device. `stream_slot` is as in its layout.
void card_note_api(struct device device, void *api, int stream_slot);
