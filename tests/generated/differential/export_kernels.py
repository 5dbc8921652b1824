"""The kernels and models that generated programs call. `export_kernels.py FILE` exports them."""

import sys

import tvm
from model_sizes import BOUND, FIXED_LENGTHS
from tvm import relax
from tvm.script import tirx as T

# Each task spreads its input over a workspace, `stride` elements apart, and sums it afterwards. In
# between, the first `calls` tasks call Python, so whatever Python does to the workspace shows.


def kernel(name, loop):
    @T.prim_func(s_tir=True)
    def function(x: T.handle, y: T.handle, stride: T.int64, calls: T.int64, token: T.int64):
        length, tasks = T.int64(), T.int64()
        a = T.match_buffer(x, (length,), "int32")
        out = T.match_buffer(y, (tasks,), "int32")
        for task in loop(tasks):
            t = T.alloc_buffer((length * stride,), "int32")
            for i in range(length):
                t[i * stride] = T.bitwise_xor(a[i], T.Cast("int32", task))
            if task < calls:
                T.call_packed("differential.callback", token, task)
            out[task] = 0
            for i in range(length):
                out[task] = (out[task] * 31 + t[i * stride] % 65521) % 65521

    return function.with_attr("global_symbol", name)


def add_network(builder, name, length, attributes=None):
    """Its values have five sizes, and several are alive at once."""
    op = relax.op
    x = relax.Var("x", relax.TensorType((length,), "int32"))
    with builder.function(name, [x], attrs=attributes):
        twice = builder.emit(op.add(x, x))
        wide = builder.emit(op.concat([twice, x, twice]))
        mixed = builder.emit(op.bitwise_xor(wide, op.concat([x, twice, x])))
        total = builder.emit(op.max(mixed, keepdims=True))
        pair = builder.emit(op.add(op.concat([x, twice]), total))
        widest = builder.emit(op.concat([pair, mixed]))
        builder.emit_func_output(op.add(twice, op.min(widest, keepdims=True)))


def module():
    builder = relax.BlockBuilder()
    builder.add_func(kernel("serial", T.serial), "serial")
    builder.add_func(kernel("parallel", T.parallel), "parallel")
    x = relax.Var("x", relax.TensorType((tvm.tirx.Var("n", "int64"),), "int32"))
    with builder.function("model", [x]):
        twice = builder.emit(relax.op.add(x, x))
        joined = builder.emit(relax.op.concat([twice, x]))
        builder.emit_func_output(relax.op.bitwise_xor(joined, relax.op.concat([x, twice])))
    for length in FIXED_LENGTHS:
        add_network(builder, f"fixed_{length}", length)
    add_network(builder, "varying", tvm.tirx.Var("n", "int64"))
    bound = {"tir_var_upper_bound": {"n": BOUND}, "relax.memory_plan_dynamic_func_output": True}
    add_network(builder, "bounded", tvm.tirx.Var("n", "int64"), bound)
    return builder.get()


if __name__ == "__main__":
    tvm.compile(module(), target="llvm").export_library(sys.argv[1])
