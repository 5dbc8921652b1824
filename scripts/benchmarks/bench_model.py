"""The benchmark's real model: all-MiniLM-L6-v2, through TVM's ONNX importer.

Usage: bench_model.py compile DIRECTORY
       bench_model.py fixed|varied DIRECTORY pooled|naive
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tvm
from tvm import relax

from bench_runner import time_outputs

FIXED_LENGTH = 128
FIXED_REQUESTS = 20
VARIED_LENGTHS = (8, 401)
VARIED_REQUESTS = 25


def compile_model(directory: Path) -> None:
    import onnx
    from huggingface_hub import hf_hub_download
    from tvm.relax.frontend.onnx import from_onnx

    from scheduling import export

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for name, length in [("fixed", FIXED_LENGTH), ("varied", tvm.tirx.Var("length", "int64"))]:
        shapes = {value.name: [1, length] for value in model.graph.input}
        imported = from_onnx(model, shape_dict=shapes, keep_params_in_input=True)
        module, weights = relax.frontend.detach_params(imported)
        np.savez(directory / f"{name}.npz", *(weight.numpy() for weight in weights["main"]))
        export(module, directory / f"{name}.so")


def serve(name: str, directory: Path, pool: str) -> None:
    library = tvm.runtime.load_module(str(directory / f"{name}.so"))
    vm = relax.VirtualMachine(library, tvm.cpu(), memory_cfg=pool)
    with np.load(directory / f"{name}.npz") as stored:
        weights = [tvm.runtime.tensor(stored[key]) for key in stored.files]
    random = np.random.default_rng(0)
    lengths = [FIXED_LENGTH] * FIXED_REQUESTS
    if name == "varied":
        lengths = random.integers(*VARIED_LENGTHS, size=VARIED_REQUESTS).tolist()

    def outputs() -> Iterator[bytes]:
        for length in lengths:
            tokens = random.integers(1000, 20000, size=(1, length))
            arrays = [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
            yield vm["main"](*map(tvm.runtime.tensor, arrays), *weights).numpy().tobytes()

    time_outputs(outputs())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compile", where]:
            compile_model(Path(where))
        case ["fixed" | "varied" as shape, where, pool_kind]:
            serve(shape, Path(where), pool_kind)
        case _:
            sys.exit(__doc__)
