// The sink behind common/base/log.h: prints the shim's messages, and files its warnings in the
// ledger.
#pragma once

void messages_start(void);
