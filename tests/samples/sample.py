"""The program behind the samples: a small service with a leak, run with `--allocator tvm`."""

import os

import numpy as np
import tvm
from tvm import relax

vm = relax.VirtualMachine(tvm.runtime.load_module("./models.so"), tvm.cpu())
history = []


def load_weights():
    return tvm.runtime.tensor(np.ones(1 << 21, "float32"))


def serve(weights, length):
    vm["double"](tvm.runtime.tensor(np.ones(length, "float32")))
    vm["infer"](weights, tvm.runtime.tensor(np.ones(1 << 18, "float32")))
    history.append(tvm.runtime.tensor(np.ones(1 << 16, "float32")))


weights = load_weights()
for length in np.random.default_rng(1).integers(1 << 16, 1 << 20, size=60):
    serve(weights, length)
os._exit(0)
