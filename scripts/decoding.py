"""What the two memory-bound workloads share: the matrix-vector kernel, weight files and timing.

No loop here is parallel, so the kernels run on the calling thread alone.
"""

import ctypes
import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import s_tir, te

Array = NDArray[np.float32]
Weights = dict[str, tvm.runtime.Tensor]

LANES = 16  # one cache line; 64 read memory a third more slowly
WARM_UP_SECONDS = 3


def matvec(matrix: te.Tensor, vector: te.Tensor) -> te.Tensor:
    """Each row is summed in LANES separate parts, so its length must be a multiple of that."""
    rows, columns = matrix.shape
    assert int(columns) % LANES == 0
    chunk = te.reduce_axis((0, columns // LANES), "chunk")
    parts = te.compute(
        (rows, LANES),
        lambda i, j: te.sum(matrix[i, chunk * LANES + j] * vector[chunk * LANES + j], chunk),
        "parts",
    )
    lane = te.reduce_axis((0, LANES), "lane")
    return te.compute((rows,), lambda i: te.sum(parts[i, lane], lane), "product")


def vectorize_matvecs(module: tvm.IRModule) -> tvm.IRModule:
    """Makes each function named matvec* read its matrix once, in order, in whole vectors."""
    schedule = s_tir.Schedule(module)
    for name in module.get_global_vars():
        if name.name_hint.startswith("matvec"):
            schedule.work_on(name.name_hint)
            parts = schedule.get_sblock("parts")
            row, _ = schedule.get_loops(schedule.get_sblock("product"))
            schedule.compute_at(parts, row)
            _, lane, chunk = schedule.get_loops(parts)
            schedule.reorder(chunk, lane)
            schedule.vectorize(lane)
            schedule.decompose_reduction(parts, chunk)
    return schedule.mod


def export(module: tvm.IRModule, library: Path) -> None:
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    tvm.compile(vectorize_matvecs(module), target=target).export_library(str(library))


def save_weights(weights: dict[str, Array], stem: Path) -> None:
    shapes = {name: weight.shape for name, weight in weights.items()}
    stem.with_suffix(".json").write_text(json.dumps(shapes))
    with stem.with_suffix(".weights").open("wb") as file:
        for weight in weights.values():
            file.write(weight.tobytes())


def load_weights(stem: Path) -> Weights:
    """Reads straight into the tensors: a staging copy would count in the peak RSS."""
    weights = {}
    path = stem.with_suffix(".weights")
    with path.open("rb") as file:
        for name, shape in json.loads(stem.with_suffix(".json").read_text()).items():
            weights[name] = tvm.runtime.empty(shape, "float32")
            storage = (ctypes.c_float * math.prod(shape)).from_address(weights[name].data_ptr())
            if file.readinto(storage) != ctypes.sizeof(storage):
                raise EOFError(f"{path} ends within {name}")
    return weights


def status_bytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def measure(stem: Path, steps: Callable[[Weights], Iterator[bytes]], operations: int) -> None:
    """Loads, warms up, times `operations` steps and prints the result.

    Each call of `steps` starts the same series afresh, so the warm-up leaves no trace in the
    digest. The series holds at least `operations` results.
    """
    start = time.perf_counter()
    weights = load_weights(stem)
    load_seconds = time.perf_counter() - start

    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        for _ in islice(steps(weights), operations):
            if time.perf_counter() >= warm:
                break

    digest = hashlib.sha256()
    start = time.perf_counter()
    for result in islice(steps(weights), operations):
        digest.update(result)
    seconds = time.perf_counter() - start
    sample = {
        "seconds": seconds,
        "operations": operations,
        "load_seconds": load_seconds,
        "rss": status_bytes("VmRSS"),
        "peak_rss": status_bytes("VmHWM"),
        "output": digest.hexdigest(),
    }
    print(json.dumps(sample))
