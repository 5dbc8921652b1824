"""Programs whose memory grows, with and without a leak. Usage: growing.py LIBRARIES CASE"""

import collections
import os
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


def growing_context():
    """It never stops growing, but every page is read for every token."""
    pages = []
    for _ in range(40):
        pages.append(filled(64 * KIB))
        for page in pages:
            MODEL["double"](page)
    return pages


if __name__ == "__main__":
    result = globals()[sys.argv[2]]()
