"""The kernels and small models that the cases run. `kernels.py DIRECTORY [TRIPLE]` exports them."""

import sys

import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import tirx as T

# Each kernel fills its scratch and then reads it at a place that only the input knows, so that the
# compiler can neither shrink nor drop it.


@I.ir_module
class Kernels:
    @T.prim_func(s_tir=True)
    def takes_8m(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        t = T.alloc_buffer((2097152,), "float32")
        for i in range(2097152):
            t[i] = a[i % 4] + T.float32(1)
        out[0] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def takes_3m(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        t = T.alloc_buffer((786432,), "float32")
        for i in range(786432):
            t[i] = a[i % 4] + T.float32(2)
        out[0] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def four_tasks(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        for task in T.parallel(4):
            t = T.alloc_buffer((262144,), "float32")
            for i in range(262144):
                t[i] = a[i % 4] + T.float32(3)
            out[task] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def inner_loop(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        outer = T.alloc_buffer((4096,), "float32")
        for i in range(4096):
            outer[i] = a[i % 4]
        for step in T.parallel(1000000):
            t = T.alloc_buffer((16384,), "float32")
            t[0] = outer[step % 4096]
            t[16383] = outer[0]
            out[0] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def may_fail(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        t = T.alloc_buffer((16384,), "float32")
        for i in range(16384):
            t[i] = a[i % 4]
        T.call_packed("test.fail_if", a[0])
        out[0] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def impossible(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        t = T.alloc_buffer((T.int64(35184372088832),), "float32")
        for i in range(T.int64(35184372088832)):
            t[i] = a[i % 4]
        out[0] = t[T.Cast("int64", a[1])]


@T.prim_func(s_tir=True, private=True)
def layer(
    weights: T.Buffer((2097152,), "float32"),
    x: T.Buffer((262144,), "float32"),
    out: T.Buffer((262144,), "float32"),
):
    t = T.alloc_buffer((524288,), "float32")
    for i in range(524288):
        t[i] = weights[i * 4] * x[i // 2]
    for i in range(262144):
        out[i] = t[i] + t[524287 - i]


def models():
    """`double` has a symbolic length; `layer` has 8 MiB of weights and 2 MiB of scratch."""
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType((tvm.tirx.Var("n", "int64"),), "float32"))
    with builder.function("double", [x]):
        builder.emit_func_output(relax.op.add(x, x))
    weights = relax.Var("weights", relax.TensorType((2097152,), "float32"))
    x = relax.Var("x", relax.TensorType((262144,), "float32"))
    with builder.function("infer", [weights, x]):
        kernel = builder.add_func(layer, "layer")
        builder.emit_func_output(relax.call_tir(kernel, [weights, x], x.ty))
    many = [relax.Var(f"x{i}", x.ty) for i in range(16)]
    with builder.function("double_each", many):
        builder.emit_func_output(relax.Tuple([builder.emit(relax.op.add(x, x)) for x in many]))
    return builder.get()


@I.ir_module
class SmallKernels:
    @T.prim_func(s_tir=True)
    def takes_64k(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        t = T.alloc_buffer((16384,), "float32")
        for i in range(4):
            t[i] = a[i]
        out[0] = t[T.Cast("int32", a[1])]

    @T.prim_func(s_tir=True)
    def small_tasks(a: T.Buffer((4,), "float32"), out: T.Buffer((4,), "float32")):
        for task in T.parallel(2):
            t = T.alloc_buffer((16384,), "float32")
            for i in range(4):
                t[i] = a[i]
            out[task] = t[T.Cast("int32", a[1])]


def small_model():
    """`chain` runs takes_64k twenty times."""
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType((4,), "float32"))
    with builder.function("chain", [x]):
        kernel = builder.add_func(SmallKernels["takes_64k"], "takes_64k")
        values = x
        for _ in range(20):
            values = builder.emit(relax.call_tir(kernel, [x], x.ty))
        builder.emit_func_output(values)
    return builder.get()


def export(directory, triple=None):
    target = tvm.target.Target({"kind": "llvm", "mtriple": triple}) if triple else "llvm"
    linker = {"cc": f"{triple}-g++"} if triple else {}
    modules = {
        "kernels": Kernels,
        "models": models(),
        "small_kernels": SmallKernels,
        "small_model": small_model(),
    }
    for name, module in modules.items():
        tvm.compile(module, target=target).export_library(f"{directory}/{name}.so", **linker)


if __name__ == "__main__":
    export(*sys.argv[1:])
