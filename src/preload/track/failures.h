// Records the requests that were refused, with what their device held at that moment.
// These take the lock.
#pragma once

#include "preload/track/request.h"

// A hook within the request has asked TVM, which threw. A pool further out may try again.
void failures_note_refusal(struct request *request);

// The request has ended. It has failed, or else was served after a refusal.
void failures_record(struct request *request);
