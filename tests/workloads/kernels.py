"""The kernels and small models that the cases run, built with real TVM.

`python kernels.py DIRECTORY` exports them as libraries.
"""

import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import relax, te

KIB = 1 << 10
MIB = 1 << 20


def scratch_kernel(name, scratch_bytes, rows=None, parallel=False):
    """out[0] = a sum over a temporary of that size; with `rows`, one temporary per row."""
    n = scratch_bytes // 4

    def body(ins, outs):
        from tvm.script import tirx as T

        with T.parallel(0, rows) if parallel else T.serial(0, rows or 1) as row:
            temporary = T.alloc_buffer((n,), "float32")
            with T.serial(0, n) as i:
                T.buffer_store(temporary, ins[0][i % 4] + 1.0, [i])
            T.buffer_store(outs[0], temporary[row] + temporary[n - 1 - row], [row % 4])

    return prim_func(name, body)
