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
import time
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


def paused(cured=""):
    """The thread is held up right after it frees the copy, as it can be on a busy machine."""
    if cured:
        return blob(cured)
    tvm = import_runtime()
    weights = [tvm.runtime.empty((WEIGHT_BYTES // 4,), "float32") for _ in range(WEIGHTS)]
    rows = np.fromfile(FILES / "weights.raw", "float32")  # at: paused
    for index, weight in enumerate(weights):
        weight.copyfrom(rows.reshape(WEIGHTS, -1)[index])
    del rows
    time.sleep(0.3)
    serve(tvm, weights)


def read_one_by_one():
    with (FILES / "weights.raw").open("rb") as file:
        for _ in range(WEIGHTS):
            yield np.fromfile(file, "float32", WEIGHT_BYTES // 4)


def repacked(cured=""):
    """A kernel makes the weights that are served from those in the file, which stays mapped."""
    tvm = import_runtime()
    vm = load_vm(tvm)
    if cured:
        rows = read_one_by_one()
    else:
        rows = np.memmap(FILES / "weights.raw", "float32", "r").reshape(WEIGHTS, -1)  # at: repacked
    serve(tvm, [vm["double"](tvm.runtime.tensor(row)) for row in rows])


def results_of_mapped_inputs():
    """As `repacked`, but the file has the requests, and nothing reads the results again."""
    tvm = import_runtime()
    vm = load_vm(tvm)
    rows = np.memmap(FILES / "weights.raw", "float32", "r").reshape(WEIGHTS, -1)
    return [vm["double"](tvm.runtime.tensor(row)) for row in rows]


def import_for_gpu():
    tvm = import_runtime()
    ctypes.CDLL(f"{tvm.__path__[0]}/lib/libtvm_runtime_cuda.so")
    return tvm


def file_for_gpu(cured=""):
    tvm = import_for_gpu()
    if cured:
        rows = read_one_by_one()
    else:
        rows = np.fromfile(FILES / "weights.raw", "float32")  # at: file_for_gpu
        rows = rows.reshape(WEIGHTS, -1)
    weights = [tvm.runtime.tensor(row, tvm.cuda()) for row in rows]
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])
    return weights


def blob_for_gpu(cured=""):
    tvm = import_for_gpu()
    path = FILES / "weights.params"
    if cured:
        weights = tvm.runtime.load_param_dict_from_file(str(path))
    else:
        weights = tvm.runtime.load_param_dict(path.open("rb").read())  # at: blob_for_gpu
    return [weight.copyto(tvm.cuda()) for weight in weights.values()]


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


def one_long_request():
    """One request fills the planned storage, after so many short ones that tvmem checks rarely."""
    tvm = import_runtime()
    np.full(320 * MIB, 1, "uint8")
    vm = load_vm(tvm, memory_cfg="naive")
    short = tvm.runtime.tensor(ones(4096))
    for x in [*[short] * 3000, tvm.runtime.tensor(ones(64 * MIB)), short]:
        vm["loose"](x)


def paged_cache(tokens):
    """TVM's paged KV cache, at 8 KiB a token. Nothing is put into it, so it needs no kernels."""
    tvm = import_runtime()
    shape, unused = importlib.import_module("tvm_ffi").Shape, lambda *_: None
    sizes = [shape([1, int(tokens), 16, 16, 0]), shape([0, 1]), 8, 8, 128, 128, shape([0])]
    rope = [False, 0, 1.0, 1e4, None, tvm.runtime.empty((), "float32")]
    kernels = [unused, None, *[[]] * 8, [unused], *[unused] * 4]
    create = tvm.get_global_func("vm.builtin.paged_attention_kv_cache_create")
    cache = create(*sizes, *rope, *kernels)  # at: paged_cache
    serve(tvm, [tvm.runtime.tensor(ones(MIB))])
    return cache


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


def peak_at_exit():
    """Python's shutdown frees the heap, and then memory is touched, as CUDA's libraries do."""
    import_runtime()

    class Holder:
        def __del__(self, size=64 * MIB):
            self.records = self.records[::100] + self.records[-1:]
            self.table = b"y" * size

    sys.modules["holder"] = Holder()
    sys.modules["holder"].records = [b"x" * (30000 + i) for i in range(2500)]


def pool(cured=""):
    tvm = import_runtime()
    vm = load_vm(tvm, memory_cfg="naive" if cured else "pooled")
    longest = ones(3 * MIB)
    for step in range(100):
        vm["double"](tvm.runtime.tensor(longest[step * 2000 :]))  # at: pool


def pool_in_engine():
    """A stand-in for an engine such as MLC-LLM: installed code makes the VM and calls it."""
    code = pool.__code__.replace(co_filename="/opt/site-packages/engine.py")
    type(pool)(code, globals())("")


def threads_in_turn():
    """Each of six threads needs 24 MiB of workspace, and all live to the end."""
    tvm = import_runtime()
    vm, x = load_vm(tvm), tvm.runtime.tensor(ones(24 * MIB))
    turn, together = threading.Lock(), threading.Barrier(6)

    def work():
        with turn:
            vm["with_workspace"](x)  # at: threads_in_turn
        together.wait()

    workers = [threading.Thread(target=work) for _ in range(6)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def pool_after_spike(cured=""):
    import_runtime()
    np.full(200 * MIB, 1, "uint8")
    pool(cured)


def threads():
    """Each thread's small blocks go to another of malloc's arenas."""
    tvm = import_runtime()
    together = threading.Barrier(4)

    def work():
        kept = [b"x" * (2000 + i % 9) for i in range(16000)]  # at: threads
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
