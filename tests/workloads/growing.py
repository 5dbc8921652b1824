"""Programs whose memory grows, with and without a leak.

Usage: growing.py LIBRARIES CASE [ARGUMENT]
"""

import collections
import ctypes
import itertools
import mmap
import os
import random
import sys
import threading
from pathlib import Path

import numpy as np

os.environ["TVM_USE_RUNTIME_LIB"] = "1"
import tvm
from tvm.runtime.vm import VirtualMachine

KIB = 1 << 10
MIB = 1 << 20
LIBRARIES = Path(sys.argv[1])
MODEL = VirtualMachine(tvm.runtime.load_module(str(LIBRARIES / "models.so")), tvm.cpu())


def filled(size):
    return tvm.runtime.tensor(np.ones(size // 4, "float32"))


def freed_on_return():
    question = filled(MIB)
    answers = [MODEL["double"](question) for _ in range(120)]  # at: freed_on_return
    return len(answers)


def stops_early():
    question = filled(MIB)
    answers = [MODEL["double"](question) for _ in range(100)]  # at: stops_early
    for _ in range(60):
        MODEL["double"](question)
    return answers


def old_versions():
    versions = []
    while len(versions) < 8:
        versions.append(filled(8 * MIB))  # at: old_versions
        for _ in range(10):
            MODEL["infer"](versions[-1], filled(MIB))
    return versions


def under_a_burst():
    question, kept = filled(128 * KIB), []
    for request in range(1601):
        size = 1 if request else 200
        batch = [MODEL["double"](question) for _ in range(size)]  # at: under_a_burst
        if request % 10 == 5:
            kept += batch
        batch.clear()
    return kept


def beside_a_long_session():
    question, kept = filled(64 * KIB), []
    for request in range(401):
        kept.append(MODEL["double"](question))  # at: beside_a_long_session
        if request == 240:
            del kept[0]
    return kept


def stranded_workspace():
    def refuse(value):
        raise KeyError(value)

    def request():
        try:
            kernel(filled(16), filled(16))  # at: stranded_workspace
        except KeyError:
            return

    tvm.register_global_func("test.fail_if", refuse)
    kernel = tvm.runtime.load_module(str(LIBRARIES / "kernels.so"))["may_fail"]
    for _ in range(300):
        thread = threading.Thread(target=request)
        thread.start()
        thread.join()


def host_copies():
    question, copies = filled(256 * KIB), []
    for _ in range(320):
        copies.append(MODEL["double"](question).numpy())  # at: host_copies


def small_host_copies():
    question, copies = filled(4 * KIB), []
    for _ in range(20480):
        copies.append(MODEL["double"](question).numpy())  # at: small_host_copies
    return copies


def one_growing_buffer():
    question, log = filled(256 * KIB), bytearray()
    for _ in range(320):
        log += MODEL["double"](question).numpy().tobytes()  # at: one_growing_buffer
    return log


def longer_conversations():
    question = filled(64 * KIB)
    for length in [30, 50, 70, 100]:
        turns = []
        while len(turns) < length:
            turns.append(MODEL["double"](question))
    return turns


def windows_after_warm_up():
    question = filled(128 * KIB)
    answers, arrays = collections.deque(maxlen=200), collections.deque(maxlen=200)
    for _ in range(600):
        answers.append(MODEL["double"](question))
        arrays.append(answers[-1].numpy())
    for _ in range(150):
        answers.append(MODEL["double"](question))
        arrays.append(answers[-1].numpy())


def many_results():
    return MODEL["double_each"](*[filled(MIB) for _ in range(16)])


def weights_on_demand():
    weights = {}
    for layer in [*range(20)] * 3:
        if layer not in weights:
            weights[layer] = filled(MIB)
        MODEL["double"](weights[layer])
    return weights


def ask(times=1):
    for _ in range(times):
        MODEL["double"](filled(4 * KIB))


def nothing_but_start_up():
    return filled(32 * MIB)


def a_few_requests():
    question = filled(8 * MIB)
    for _ in range(4):
        answer = MODEL["double"](question)
    return answer


def copied_results():
    return [result.numpy() for result in MODEL["double_each"](*[filled(MIB)] * 16)]


def saved_in_one_piece():
    ask(100)
    return np.ones(64 * MIB, "uint8")


def touched_cache():
    """It is allocated whole, and its pages are written one by one."""
    cache = tvm.runtime.empty((64, MIB), "uint8")
    for page in np.from_dlpack(cache):
        ctypes.memset(page.ctypes.data, 1, MIB)
        ask()
    return cache


def forked_workers(gain="0"):
    """The parent loads, and makes no call."""
    weights = [filled(MIB) for _ in range(20)]
    for _ in range(2):
        if not os.fork():
            for request in range(100):
                context = filled(4 + request * int(gain))
                MODEL["double"](weights[request % 20])
                MODEL["double"](context)
            os._exit(0)
        os.wait()
    return weights


def service():
    """Three threads serve requests of any size, until standard input ends."""

    def serve(seed):
        source, recent = random.Random(seed), collections.deque(maxlen=5)
        model = VirtualMachine(tvm.runtime.load_module(str(LIBRARIES / "models.so")), tvm.cpu())
        while not stop.is_set():
            answer = model["double"](filled(source.choice([4, 64, 512, 2048]) * KIB)).numpy()
            recent.append([{"score": float(x)} for x in answer[: source.randrange(500)]])
            if next(served) == 2000:
                print(os.getpid(), flush=True)

    stop, served = threading.Event(), itertools.count()
    threads = [threading.Thread(target=serve, args=[seed]) for seed in range(3)]
    for thread in threads:
        thread.start()
    sys.stdin.read()
    stop.set()
    for thread in threads:
        thread.join()


def few_answers():
    question = filled(8 * MIB)
    return [MODEL["double"](question) for _ in range(4)]  # at: few_answers


def longer_block():
    for length in range(1, 200):
        context = tvm.runtime.empty((length, 64 * KIB), "uint8")  # at: longer_block
        ask()
    return context


def longer_block_after_a_gap():
    for length in range(1, 200):
        context = tvm.runtime.empty((length, 64 * KIB), "uint8")  # at: longer_block_after_a_gap
        ask()
        del context


def longer_block_without_calls():
    for length in range(1, 200):
        context = tvm.runtime.empty((length, 64 * KIB), "uint8")  # at: longer_block_without_calls
    return context


def rare_reloads():
    versions = []
    for _ in range(3):
        versions.append(tvm.runtime.empty((16 * MIB,), "uint8"))  # at: rare_reloads
        ask(40)


def released_before_the_last_call():
    question = filled(256 * KIB)
    answers = [MODEL["double"](question) for _ in range(100)]  # at: released_before_the_last_call
    answers.clear()
    ask(3)


def late_beside_an_old_block():
    question, kept = filled(256 * KIB), []
    for request in range(1000):
        answer = MODEL["double"](question)  # at: late_beside_an_old_block
        kept += [answer] * (not 0 < request < 900)


def tensors_without_calls():
    sizes = range(MIB, 2 * MIB, 32 * KIB)
    return [tvm.runtime.empty((size,), "uint8") for size in sizes]  # at: tensors_without_calls


def tensors_after_the_last_call():
    ask(100)
    return tensors_without_calls()


def below_a_burst_without_calls():
    kept = []
    for size in [64] + [1] * 30:
        batch = [tvm.runtime.empty((MIB,), "uint8") for _ in range(size)]  # at: below_a_burst
        kept.append(batch[0])
    return kept


def logs_without_calls():
    return [b"x" * (MIB + step) for step in range(64)]  # at: logs_without_calls


def logs_after_the_last_call():
    ask(100)
    return logs_without_calls()


def late_logs():
    kept = []
    for request in range(400):
        ask()
        kept.append(b"x" * (request >= 340) * MIB)  # at: late_logs


def small_objects():
    """About 300 bytes a call."""
    kept, question = [], filled(4)
    for request in range(30000):
        MODEL["double"](question)
        kept.append({"request": request, "name": str(request)})  # at: small_objects


def shared_mappings():
    kept = []
    for _ in range(60):
        kept.append(mmap.mmap(-1, MIB))  # at: shared_mappings
        kept[-1].write(bytes(MIB))
        ask()


def ever_new_lengths():
    for length in random.Random(1).sample(range(1, 256), 200):
        MODEL["double"](filled(length * 4 * KIB))


def growing_context():
    """It never stops growing, but every page is read for every token."""
    pages = []
    for _ in range(40):
        pages.append(tvm.runtime.empty((64 * KIB,), "float32"))  # at: growing_context
        for page in pages:
            MODEL["double"](page)
    return pages


if __name__ == "__main__":
    result = globals()[sys.argv[2]](*sys.argv[3:])
