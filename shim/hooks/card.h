// Asks TVM and CUDA about a GPU: its current stream and free memory, for preload/track/gpu_pool.h,
// and which physical card it is, for the ledger.
#pragma once

#include "common/base/device.h"

void card_prepare(void);

// Call before this DeviceAPI allocates on the device. `stream_slot` is its layout's
// `current_stream`.
void card_note_api(struct device device, void *api, int stream_slot);

// Call for each TVM runtime that is found. The first call must come before TVM uses CUDA.
void card_note_runtime(void);

// Call after the driver has allocated on a CUDA device. The first call for each device records
// which card it is, and the driver's allocation granularity.
void card_identify(struct device device);
