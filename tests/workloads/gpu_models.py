"""Models for CUDA, compiled with no toolkit. `gpu_models.py DIRECTORY` exports them.

Each row of an input is 4 KiB. At its 2,048 rows, `dynamic` has five blocks of 8 MiB in use.
"""

import sys

import tvm
from tvm import relax, te
from tvm.s_tir import dlight

WIDTH = 1024
TARGET = tvm.target.Target({"kind": "cuda", "arch": "sm_86"}, host="llvm")


def step(builder, name, widen, *inputs):
    """One kernel, whose output is `widen` rows of the input wide."""

    def compute(*tensors):
        def element(i, j):
            return sum(tensor[i, (j + 1) % tensor.shape[1]] for tensor in tensors)

        return te.compute((tensors[0].shape[0], widen * WIDTH), element, name=name)

    return builder.emit_te(compute, *inputs, primfunc_name_hint=name)


def diamond(builder, x):
    left, right = step(builder, "left", 1, x), step(builder, "right", 1, x, x)
    return step(builder, "join", 1, left, right, x)


def funnel(builder, x):
    """Each block is of another size, so the pool has more idle than was ever in use."""
    for widen in [70, 3, 40, 2, 36, 1]:
        x = step(builder, f"to_{widen}", widen, x)
    return x


def model(functions):
    builder = relax.BlockBuilder()
    for name, (rows, body) in functions.items():
        x = relax.Var("x", relax.TensorType((rows, WIDTH), "float32"))
        with builder.function(name, [x]):
            builder.emit_func_output(body(builder, x))
    return builder.get()


def export(module, path, captures=False):
    with TARGET, tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": captures}):
        module = dlight.ApplyDefaultSchedule(dlight.gpu.Fallback())(module)
        tvm.compile(module, target=TARGET, relax_pipeline="default_build").export_library(path)


if __name__ == "__main__":
    tvm.register_global_func(
        "tvm_callback_cuda_compile", lambda source, *_: bytearray(source.encode()), override=True
    )
    functions = {
        "dynamic": (tvm.tirx.Var("n", "int64"), diamond),
        "dynamic_funnel": (tvm.tirx.Var("m", "int64"), funnel),
        "fixed": (16, funnel),
        "fixed_other": (13, funnel),
    }
    export(model({"fixed": functions["fixed"]}), f"{sys.argv[1]}/gpu_graph.so", captures=True)
    export(model(functions), f"{sys.argv[1]}/gpu_models.so")
