"""Runs a kernel on a tensor of 32 MiB. Usage: weights.py LIBRARIES full|sparse|shared

Prints the bytes of huge pages and of RSS that the process has gained meanwhile.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

import tvm

SIZE = 32 << 20
PATIENCE = 2.5 if sys.argv[2] != "full" or os.environ.get("TVMEM_HUGE_PAGES") else 30


def sizes():
    text = Path("/proc/self/smaps_rollup").read_text()
    return [int(text.split(f"{key}:")[1].split()[0]) * 1024 for key in ["AnonHugePages", "Rss"]]


kernel = tvm.runtime.load_module(f"{sys.argv[1]}/kernels.so")["inner_loop"]
weights = tvm.runtime.empty((SIZE // 4,), "float32")
for offset in range(0, SIZE, 1 << 20 if sys.argv[2] == "sparse" else 4096):
    ctypes.memset(weights.data_ptr() + offset, offset >> 20, 4096)
reader, writer = os.pipe()
if sys.argv[2] == "shared" and not os.fork():
    os.close(writer)
    os._exit(len(os.read(reader, 1)))
start, out = weights._create_view((4,)), tvm.runtime.empty((4,), "float32")

huge, rss = sizes()
deadline = time.monotonic() + PATIENCE
while time.monotonic() < deadline and sizes()[0] - huge < SIZE - (2 << 20):
    kernel(start, out)
    time.sleep(0.01)
print(sizes()[0] - huge, sizes()[1] - rss)
for offset in range(0, SIZE, 1 << 20):
    assert ctypes.string_at(weights.data_ptr() + offset, 4096) == bytes([offset >> 20]) * 4096
