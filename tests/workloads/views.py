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


def outlived():
    """Each line has a large block that is gone by the peak."""
    kept = []
    for rows in [16384, 1]:
        kept[:] = [tvm.runtime.empty((rows, 1024), "float32")]
    for rows in [2048, *[256] * 12]:
        kept.append(tvm.runtime.empty((rows, 1024), "float32"))
        kept[1:] = kept[1:] if rows == 256 else []
    kept += [tvm.runtime.empty((rows, 1024), "float32") for rows in [20000, 2]]


def copied():
    array = np.ones(16 << 20, "float32")  # at: array
    return tvm.runtime.tensor(array)  # at: tensor


if __name__ == "__main__":
    globals()[sys.argv[1]]()
