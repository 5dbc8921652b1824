"""Writes the files that whole_process.py loads. Usage: whole_process_files.py DIR"""

import os
import sys

import numpy as np
import tvm
from tvm import relax

WEIGHTS = {f"w{i}": np.full(2 << 20, i, "float32") for i in range(12)}


def vector(name, length):
    return relax.Var(name, relax.TensorType((length,), "float32"))


def sums():
    """Functions of a vector of any length. `loose` plans for 64 MiB, and `tight` for 1 MiB."""
    builder = relax.BlockBuilder()
    x = vector("x", tvm.tirx.Var("n", "int64"))
    with builder.function("total", [x]):
        builder.emit_func_output(relax.op.sum(x, keepdims=True))
    x = vector("x", tvm.tirx.Var("n", "int64"))
    with builder.function("double", [x]):
        builder.emit_func_output(relax.op.add(x, x))
    for name, bound in [("loose", 16 << 20), ("tight", 1 << 18)]:
        x = vector("x", tvm.tirx.Var("n", "int64"))
        with builder.function(name, [x], attrs={"tir_var_upper_bound": {"n": bound}}):
            squares = builder.emit(relax.op.square(builder.emit(relax.op.negative(x))))
            builder.emit_func_output(relax.op.sum(squares, keepdims=True))
    return builder.get()


def deep_sum(embed):
    """Uses every weight, as a constant or as a parameter."""
    builder = relax.BlockBuilder()
    x = vector("x", 1)
    parameters = [] if embed else [vector(name, w.size) for name, w in WEIGHTS.items()]
    with builder.function("main", [x, *parameters]):
        y = x
        for weight in parameters or map(relax.const, WEIGHTS.values()):
            y = builder.emit(relax.op.mean(relax.op.add(y, weight), keepdims=True))
        builder.emit_func_output(y)
    return builder.get()


def export(module, path):
    tvm.compile(module, target="llvm").export_library(path)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    np.savez("weights.npz", **WEIGHTS)
    np.stack(list(WEIGHTS.values())).tofile("weights.raw")
    tvm.runtime.save_param_dict_to_file(WEIGHTS, "weights.params")
    export(deep_sum(embed=True), "embedded.so")
    export(deep_sum(embed=False), "detached.so")
    export(sums(), "sums.so")
