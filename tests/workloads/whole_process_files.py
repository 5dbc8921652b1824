"""Writes the files that whole_process.py loads. Usage: whole_process_files.py DIR [small]

With `small` it writes only top_five.so.
"""

import os
import sys

import numpy as np
import tvm
from tvm import relax, topi

WEIGHTS = {f"w{i}": np.full(2 << 20, i, "float32") for i in range(12)}


def vector(name, length):
    tensor_type = relax.TensorStructInfo if tvm.__version__ < "0.26" else relax.TensorType
    return relax.Var(name, tensor_type((length,), "float32"))


def function_of_vector(body):
    builder = relax.BlockBuilder()
    x = vector("x", 1000)
    with builder.function("main", [x], attrs={"relax.force_pure": True}):
        builder.emit_func_output(body(builder, x))
    return builder.get()


def top_five(builder, x):
    return relax.op.topk(relax.op.nn.softmax(x), k=5, ret_type="indices")


def checked(builder, x):
    """Needs TVM's Python code at run time, for the assertion."""
    builder.emit(relax.op.assert_op(relax.const(True)))
    return relax.op.add(x, x)


def distinct(builder, x):
    """Needs TVM's Python code at run time, for `unique`."""
    return relax.op.unique(relax.op.add(x, x))


def sums():
    """Functions of a vector of any length. `loose` plans for 64 MiB, and `tight` for 1 MiB."""
    builder = relax.BlockBuilder()
    x = vector("x", tvm.tirx.Var("n", "int64"))
    with builder.function("total", [x]):
        builder.emit_func_output(relax.op.sum(x, keepdims=True))
    x = vector("x", tvm.tirx.Var("n", "int64"))
    with builder.function("double", [x]):
        builder.emit_func_output(relax.op.add(x, x))
    x = vector("x", tvm.tirx.Var("n", "int64"))
    with builder.function("with_workspace", [x]):
        builder.emit_func_output(builder.emit_te(lambda x: topi.sum(x + x, keepdims=True), x))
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


def write_rest():
    np.savez("weights.npz", **WEIGHTS)
    np.stack(list(WEIGHTS.values())).tofile("weights.raw")
    tvm.runtime.save_param_dict_to_file(WEIGHTS, "weights.params")
    export(deep_sum(embed=True), "embedded.so")
    export(deep_sum(embed=False), "detached.so")
    export(function_of_vector(checked), "checked.so")
    export(function_of_vector(distinct), "distinct.so")
    export(sums(), "sums.so")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    export(function_of_vector(top_five), "top_five.so")
    if sys.argv[2:] != ["small"]:
        write_rest()
