"""Programs for the tests of what reports show, one per function. Usage: views.py CASE"""

import os
import sys

os.environ["TVM_USE_RUNTIME_LIB"] = "1"

import numpy as np
import tvm


def shapes():
    def make(dtype):
        return tvm.runtime.empty((1024, 1024), dtype)

    kept = []
    for dtypes in [["int8"] * 4, ["float32"] * 3 + ["int8"] * 5]:
        kept.clear()
        for dtype in dtypes:
            kept.append(make(dtype))


def copied():
    array = np.ones(16 << 20, "float32")  # at: array
    return tvm.runtime.tensor(array)  # at: tensor


if __name__ == "__main__":
    globals()[sys.argv[1]]()
