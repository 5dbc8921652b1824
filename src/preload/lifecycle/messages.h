// The sink behind common/base/log.h: prints the library's messages, and stores its warnings in the
// ledger.
#pragma once

void messages_start(void);
