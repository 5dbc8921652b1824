// Enters a block's use and its backing in the block table, and tells the statistics of both.
#pragma once

#include "preload/track/request.h"

// These take the lock.

// The request, which has a scope, has ended with this block.
void uses_record(struct request *request, void *pointer);

// Of the site that the request belongs to, which takes its stacks.
struct ledger_site_key uses_key_of(const struct request *request);

// Enters the request's unfiled memory, if it has any, as held. Usually that waits for uses_record,
// to share one turn of the lock.
void uses_file_backing(struct request *request);

// These need the lock.

// Does nothing if the block is not in use. `at_exit` is as for event_free.
void uses_end(struct block *block, bool at_exit);
void uses_set_backing(struct block *block, struct backing backing);
