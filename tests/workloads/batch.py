"""Several of cases.py in one process, where importing TVM is slow. Usage: batch.py LIBRARIES"""

import hashlib
import platform

import numpy as np
import tvm

import cases

print(platform.machine(), flush=True)
cases.workers("fork")
cases.named("exported")
cases.errors()

import kernels  # noqa: E402

jit = tvm.compile(tvm.IRModule({"takes_3m": kernels.Kernels["takes_3m"]}), target="llvm")
print(cases.call(jit["takes_3m"]))

values = np.random.default_rng(0).random(1000, "float32")
doubled = cases.load_vm()["double"](tvm.runtime.tensor(values)).numpy()
print(hashlib.sha256(doubled).hexdigest(), np.array_equal(doubled, values + values))

host = bytearray(b"x") * (48 << 20)  # at: host
