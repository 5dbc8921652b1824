"""The benchmark's synthetic decode step: a vector through 300 MiB of matrices, on one thread.

Usage: bench_decode.py compile|run DIRECTORY
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tvm
from tvm import te

from decoding import Weights, export, matvec, measure, save_weights

# Four layers of GPT-2 large: 16 matrices of 6.25 MiB and 8 of 25 MiB.
WIDTH = 1280
HIDDEN = 4 * WIDTH
SHAPES = ([(WIDTH, WIDTH)] * 4 + [(HIDDEN, WIDTH), (WIDTH, HIDDEN)]) * 4
STEPS = 70


def kernel_name(rows: int, columns: int) -> str:
    return f"matvec_{rows}x{columns}"


def compile_kernels(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    # The scale keeps the vector's length steady: subnormal numbers would slow the arithmetic.
    weights = {
        f"w{i}": random.standard_normal((rows, columns), np.float32) * columns**-0.5
        for i, (rows, columns) in enumerate(SHAPES)
    }
    save_weights(weights, directory / "decode")
    kernels = {}
    for rows, columns in sorted(set(SHAPES)):
        name = kernel_name(rows, columns)
        matrix, vector = te.placeholder((rows, columns)), te.placeholder((columns,))
        kernel = te.create_prim_func([matrix, vector, matvec(matrix, vector)])
        kernels[name] = kernel.with_attr("global_symbol", name)
    export(tvm.IRModule(kernels), directory / "decode.so")


def run(directory: Path) -> None:
    library = tvm.runtime.load_module(str(directory / "decode.so"))
    kernels = [library[kernel_name(*shape)] for shape in SHAPES]
    products = [tvm.runtime.empty((rows,), "float32") for rows, _ in SHAPES]

    def steps(weights: Weights) -> Iterator[bytes]:
        random = np.random.default_rng(0)
        while True:
            vector = tvm.runtime.tensor(random.standard_normal(WIDTH, np.float32))
            for kernel, matrix, product in zip(kernels, weights.values(), products, strict=True):
                kernel(matrix, vector, product)
                vector = product
            yield vector.numpy().tobytes()

    measure(directory / "decode", steps, STEPS)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compile", where]:
            compile_kernels(Path(where))
        case ["run", where]:
            run(Path(where))
        case _:
            sys.exit(__doc__)
