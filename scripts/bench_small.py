"""The benchmark's small tensors from Python, 30 frames deep. Usage: bench_small.py"""

import json
import time

import tvm

DEPTH = 30
ROUNDS = 30000
SHAPES = ((256,), (4, 16), (1, 8, 64))


def make_tensors(depth: int) -> float:
    if depth > 1:
        return make_tensors(depth - 1)
    cpu = tvm.cpu()
    start = time.perf_counter()
    for _ in range(ROUNDS):
        for shape in SHAPES:
            tvm.runtime.empty(shape, "uint8", cpu)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps({"seconds": make_tensors(DEPTH), "operations": ROUNDS * len(SHAPES)}))
