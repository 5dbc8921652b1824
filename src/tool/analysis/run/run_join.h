// The most that the members of a run held at one moment, from their ledgers alone.
#pragma once

#include "tool/analysis/run/run_process.h"

// TVM's bytes on one device. It joins the timelines, and counts inherited bytes once.
uint64_t run_join_peak(const struct run_processes *processes, const char *device, enum gauge gauge);

// One device of one member, by its place in the member's load.
struct run_device {
    const struct run_process *process;
    size_t index;
};

struct run_devices {
    LIST_OF(struct run_device);
};

// Their bytes, if all were on one card. Of one member's devices of one type, only the fullest
// counts. Each has `extra` bytes more throughout, unless that is NULL.
typedef uint64_t run_join_extra(struct run_device device);
uint64_t run_join_devices(const struct run_processes *processes, struct run_devices devices,
                          enum gauge gauge, run_join_extra *extra);

// A figure that the CPU's bytes in use cannot have passed: timelines can lack small tensors.
uint64_t run_join_cpu_bound(const struct run_processes *processes);

// A figure that the RSS cannot have passed, if none passed its `rss_of`.
typedef uint64_t run_join_measure(const struct run_process *process);
uint64_t run_join_rss_bound(const struct run_processes *processes, run_join_measure *rss_of);
