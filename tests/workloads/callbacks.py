"""Kernels that call back into Python. Usage: callbacks.py CASE [ARGUMENT...]"""

import sys

import numpy as np
import tvm
from tvm.script import tirx as T


def zeros():
    return tvm.runtime.tensor(np.zeros(4, "float32"))


def parallel():
    """Pool threads take workspace while the launching thread is back in Python."""

    @T.prim_func(s_tir=True)
    def kernel(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        for task in T.parallel(20000):
            scratch = T.alloc_buffer((131072,), "float32")
            scratch[0] = a[0]
            scratch[131071] = a[1]
            if task < 10000:
                T.call_packed("test.descend", a[0])
            out[0] = scratch[T.Cast("int32", a[1])]

    def descend(depth):
        return depth and descend(depth - 1)

    tvm.register_global_func("test.descend", lambda _: descend(300))
    tvm.compile(kernel, target="llvm").export_library("callback.so")
    tvm.runtime.load_module("./callback.so")["kernel"](zeros(), zeros())  # at: launch


def greenlets(library):
    """Two greenlets yield inside a kernel, and the first to enter is the first to return."""
    from greenlet import getcurrent, greenlet

    main = getcurrent()
    tvm.register_global_func("test.fail_if", lambda _: main.switch() and None)
    kernel = tvm.runtime.load_module(library)["may_fail"]
    pair = [greenlet(lambda: kernel(zeros(), zeros())) for _ in range(2)]
    for task in pair * 2:
        task.switch()
    assert all(task.dead for task in pair)
    tvm.runtime.empty((1000,), "uint8")  # at: later


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
