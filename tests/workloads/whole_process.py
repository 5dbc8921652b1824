"""Programs whose peak RSS is mostly not TVM's own. Usage: whole_process.py FILES CASE [ARGUMENT...]

FILES is the folder that `whole_process_files.py` has filled. Each case ends by printing the
kernel's high-water mark. A case with an argument `cured` also makes the change that tvmem advises.
"""

import ctypes
import importlib
import mmap
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np

MIB = 1 << 20
FILES = Path(sys.argv[1])
WEIGHTS = 12
WEIGHT_BYTES = 8 * MIB


def import_runtime():
    os.environ["TVM_USE_RUNTIME_LIB"] = "1"
    return importlib.import_module("tvm")


def load_vm(tvm, name="sums.so", **options):
    library = tvm.runtime.load_module(str(FILES / name))  # at: load_module
    return importlib.import_module("tvm.runtime.vm").VirtualMachine(library, tvm.cpu(), **options)


def serve(tvm, weights):
    vm = load_vm(tvm)
    for weight in [*weights] * 2:
        vm["total"](weight)


def ones(size):
    return np.ones(size // 4, "float32")


def print_high_water_mark():
    print(
        int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10, flush=True
    )


def arrays(cured=""):
    tvm = import_runtime()
    stored = np.load(FILES / "weights.npz")
    if not cured:
        stored = dict(stored)  # at: arrays
    weights = [tvm.runtime.tensor(stored[name]) for name in stored]
    del stored
    serve(tvm, weights)


def kept_arrays(cured=""):
    """The arrays are read before TVM is imported, and never dropped."""
    stored = np.load(FILES / "weights.npz")
    if not cured:
        stored = dict(stored)  # at: kept_arrays
    tvm = import_runtime()
    serve(tvm, [tvm.runtime.tensor(stored[name]) for name in stored])


def arrays_and_scratch(cured=""):
    """The scratch array is at the peak too, and is no copy."""
    tvm = import_runtime()
    stored = np.load(FILES / "weights.npz")
    if not cured:
        stored = dict(stored)  # at: arrays_and_scratch
    weights = [tvm.runtime.tensor(stored[name]) for name in stored]
    serve(tvm, weights)
    ones(160 * MIB)


def filled_later(cured=""):
    tvm = import_runtime()
    weights = [tvm.runtime.empty((WEIGHT_BYTES // 4,), "float32") for _ in range(WEIGHTS)]
    stored = np.load(FILES / "weights.npz")
    if not cured:
        stored = dict(stored)  # at: filled_later
    for weight, name in zip(weights, stored, strict=True):
        weight.copyfrom(stored[name])
    del stored
    serve(tvm, weights)


def cast(cured=""):
    tvm = import_runtime()
    stored = np.load(FILES / "weights.npz")
    if not cured:
        stored = dict(stored)  # at: cast
    weights = [tvm.runtime.tensor(stored[name].astype("float16")) for name in stored]
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])
    return weights


def blob(cured=""):
    tvm = import_runtime()
    path = FILES / "weights.params"
    if cured:
        weights = tvm.runtime.load_param_dict_from_file(str(path))
    else:
        weights = tvm.runtime.load_param_dict(bytearray(path.open("rb").read()))  # at: blob
    serve(tvm, weights.values())


def embedded(cured=""):
    tvm = import_runtime()
    vm = load_vm(tvm, "detached.so" if cured else "embedded.so")
    weights = []
    if cured:
        weights = tvm.runtime.load_param_dict_from_file(str(FILES / "weights.params")).values()
    for _ in range(2):
        vm["main"](tvm.runtime.tensor(ones(WEIGHT_BYTES)[:1]), *weights)


def mapped_file(cured=""):
    if cured:
        return blob(cured)
    tvm = import_runtime()
    with (FILES / "weights.raw").open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)  # at: mapped_file
    rows = np.frombuffer(pages, "float32").reshape(WEIGHTS, -1)
    weights = [tvm.runtime.tensor(row) for row in rows]
    del rows
    pages.close()
    serve(tvm, weights)


def dlpack():
    tvm = import_runtime()
    weights = []
    for _ in range(WEIGHTS):
        padded = np.full(WEIGHT_BYTES // 4 + 16, 1, "float32")  # at: dlpack
        aligned = padded[-padded.ctypes.data % 64 // 4 :][: WEIGHT_BYTES // 4]
        weights.append(tvm.runtime.from_dlpack(aligned))
    serve(tvm, weights)


def data_set():
    """Host memory that is no copy of anything, a third of which is only ever read."""
    tvm = import_runtime()
    written = np.full(64 * MIB, 1, "uint8")  # at: written
    only_read = np.zeros(32 * MIB, "uint8")  # at: only_read
    assert only_read.sum() == 0
    serve(tvm, [tvm.runtime.tensor(written[: 4 * MIB].view("float32"))])


def compiler(cured=""):
    tvm = import_runtime() if cured else __import__("tvm")  # at: compiler
    serve(tvm, [tvm.runtime.tensor(ones(WEIGHT_BYTES))])


def blob_and_compiler():
    __import__("tvm")
    blob()


def only_compiles():
    from whole_process_files import deep_sum, export

    export(deep_sum(embed=True), "exported.so")  # at: only_compiles


def only_ffi():
    importlib.import_module("tvm_ffi")
    np.full(64 * MIB, 1, "uint8")  # at: only_ffi


def upper_bound(cured=""):
    tvm = import_runtime()
    vm = load_vm(tvm)
    for _ in range(3):
        vm["tight" if cured else "loose"](tvm.runtime.tensor(ones(MIB)))  # at: upper_bound


def sparse_cache(cured=""):
    tvm = import_runtime()
    cache = tvm.runtime.empty(((8 if cured else 128) * MIB // 4,), "float32")  # at: sparse_cache
    ctypes.memset(np.from_dlpack(cache).ctypes.data, 1, 8 * MIB)
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])


def retained(cured=""):
    tvm = import_runtime()
    records = [b"x" * (30000 + i) for i in range(2500)]  # at: retained
    index = records[::100] + records[-1:]
    del records
    if cured:
        ctypes.CDLL(None).malloc_trim(0)
    serve(tvm, tvm.runtime.load_param_dict_from_file(str(FILES / "weights.params")).values())
    return index


def refilled(cured=""):
    """Half of the freed heap is in use again by the end of the peak."""
    import_runtime()
    records = [b"x" * (30000 + i) for i in range(2500)]  # at: refilled
    index = records[::100] + records[-1:]
    del records
    if cured:
        ctypes.CDLL(None).malloc_trim(0)
    table = np.full(64 * MIB, 1, "uint8")
    index += [b"y" * (70000 + i) for i in range(550)]
    del table


def pool(cured=""):
    tvm = import_runtime()
    vm = load_vm(tvm, memory_cfg="naive" if cured else "pooled")
    longest = ones(3 * MIB)
    for step in range(100):
        vm["double"](tvm.runtime.tensor(longest[step * 2000 :]))  # at: pool


def pool_after_spike(cured=""):
    import_runtime()
    np.full(200 * MIB, 1, "uint8")
    pool(cured)


def threads():
    """Each thread's small blocks go to another of malloc's arenas."""
    tvm = import_runtime()
    together = threading.Barrier(4)

    def work():
        kept = [b"x" * (2000 + i % 9) for i in range(8000)]  # at: threads
        together.wait()
        return kept

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])


def killed(blocks):
    tvm = import_runtime()
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])
    kept = [np.full(192 * MIB // int(blocks), 1, "uint8") for _ in range(int(blocks))]  # at: killed
    print_high_water_mark()
    os.kill(os.getpid(), signal.SIGKILL)
    return kept


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
    print_high_water_mark()
