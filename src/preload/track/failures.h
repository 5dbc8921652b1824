// Records refused requests, with what their device held at that moment. Both functions take the
// lock.
#pragma once

#include "preload/track/request.h"

// Call when TVM has thrown in one of the request's inner hooks. A pool further out may still retry.
void failures_note_refusal(struct request *request);

// Call at the end of a request that has failed, or that succeeded after a refusal.
void failures_record(struct request *request);
