"""The benchmark's workloads that mostly take the host's memory, not TVM's.

Usage: bench_host.py compile|temporaries
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from demo_model import transformer_block
from scheduling import export

# Elements in an array: from well below the size that is recorded exactly, to well above it.
LENGTHS = (1 << 8, 1 << 12, 1 << 15, 1 << 18, 1 << 21)
ELEMENTS_FOR_EACH_LENGTH = 1 << 25


def compile_model() -> None:
    export(transformer_block(), Path("model.so"))


def temporaries() -> None:
    for length in LENGTHS:
        x = np.ones(length, "float32")
        for _ in range(ELEMENTS_FOR_EACH_LENGTH // length):
            x = np.sqrt(x * x + 1) / (x + 1)


WORKLOADS: dict[str, Callable[[], None]] = {"compile": compile_model, "temporaries": temporaries}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in WORKLOADS:
        sys.exit(__doc__)
    start = time.perf_counter()
    WORKLOADS[sys.argv[1]]()
    print(json.dumps({"seconds": time.perf_counter() - start}))
