"""The demo's model, an ordinary TVM program that knows nothing of tvmem.

Usage: demo_model.py compile|serve LIBRARY
"""

import hashlib
import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import relax

WIDTH = 32
HEADS = 4
HIDDEN = 4 * WIDTH
WEIGHT_SHAPES = [(WIDTH, WIDTH)] * 4 + [(WIDTH, HIDDEN), (HIDDEN, WIDTH), (WIDTH,), (WIDTH,)]
REQUESTS = 200
LENGTHS = (64, 768)


def transformer_block() -> tvm.IRModule:
    op = relax.op
    length = tvm.tirx.Var("length", "int64")
    x = relax.Var("x", relax.TensorType((length, WIDTH), "float32"))
    weights = [
        relax.Var(f"w{i}", relax.TensorType(shape, "float32"))
        for i, shape in enumerate(WEIGHT_SHAPES)
    ]
    query, key, value, output, up, down, gain, bias = weights

    def heads(weight: relax.Var, axes: list[int]) -> relax.Expr:
        projected = op.reshape(op.matmul(x, weight), (length, HEADS, WIDTH // HEADS))
        return op.permute_dims(projected, axes)

    builder = relax.BlockBuilder()
    with builder.function("main", [x, *weights]):
        scores = op.matmul(heads(query, [1, 0, 2]), heads(key, [1, 2, 0]))
        scaled = op.multiply(scores, relax.const((WIDTH // HEADS) ** -0.5, "float32"))
        mixed = op.matmul(op.nn.softmax(scaled), heads(value, [1, 0, 2]))
        joined = op.reshape(op.permute_dims(mixed, [1, 0, 2]), (length, WIDTH))
        y = builder.emit(op.nn.layer_norm(op.add(x, op.matmul(joined, output)), gain, bias, [-1]))
        builder.emit_func_output(op.add(y, op.matmul(op.nn.relu(op.matmul(y, up)), down)))
    return builder.get()


def serve(library: Path) -> None:
    random = np.random.default_rng(0)
    vm = relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())
    weights = [
        tvm.runtime.tensor(random.normal(0, 0.2, shape).astype("float32"))
        for shape in WEIGHT_SHAPES
    ]
    digest = hashlib.sha256()
    for length in random.integers(*LENGTHS, size=REQUESTS):
        tokens = tvm.runtime.tensor(random.normal(size=(length, WIDTH)).astype("float32"))
        digest.update(vm["main"](tokens, *weights).numpy().tobytes())
    print(f"served {REQUESTS} requests; outputs hash to {digest.hexdigest()[:16]}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("compile", "serve"):
        sys.exit(__doc__)
    if sys.argv[1] == "compile":
        from scheduling import export

        export(transformer_block(), Path(sys.argv[2]))
    else:
        serve(Path(sys.argv[2]))
