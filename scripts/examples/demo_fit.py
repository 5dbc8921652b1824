"""The demo's service with a memory limit, before and after it takes tvmem's advice.

Usage: demo_fit.py before|after DIRECTORY
"""

import ctypes
import os
import sys
from pathlib import Path

import numpy as np


def serve(directory: Path, advised: bool) -> None:
    if advised:
        os.environ["TVM_USE_RUNTIME_LIB"] = "1"
    import tvm
    from tvm.runtime.vm import VirtualMachine

    if advised:
        ctypes.CDLL(tvm.__path__[0] + "/lib/libtvm_runtime_extra.so")
    vm = VirtualMachine(tvm.runtime.load_module(str(directory / "wide.so")), tvm.cpu())
    stored = np.load(directory / "wide.npz")
    arrays = stored if advised else dict(stored)  # the file itself gives one array at a time
    weights = [tvm.runtime.tensor(arrays[name]) for name in arrays]
    del arrays
    features = tvm.runtime.tensor(np.ones((1, weights[0].shape[0]), "float32"))
    print(f"the output sums to {vm['main'](features, *weights).numpy().sum():.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("before", "after"):
        sys.exit(__doc__)
    serve(Path(sys.argv[2]), advised=sys.argv[1] == "after")
