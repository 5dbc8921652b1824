"""Runs each program in a fork, which spares it TVM's import.

Usage: python -m generated.growth.server LIBRARY SEED...
It prints each seed and its process's pid.
"""

import contextlib
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tvm
from tvm.runtime.vm import VirtualMachine

from .habits import KIB
from .programs import generate


class Model:
    def __init__(self, library):
        self.read = VirtualMachine(tvm.runtime.load_module(library), tvm.cpu())["double"]
        self.weights = self.tensor(KIB)

    def tensor(self, size):
        return tvm.runtime.tensor(np.zeros(size // 4, "float32"))

    def answer(self, size):
        return self.read(self.tensor(size))


def serve(program, library):
    """Requests go to any thread, one at a time. Returns what the habits hold."""
    models = [Model(library) for _ in range(program.models)]
    habits = [
        habit(random.Random(f"{program.seed} {i}"), models[i % len(models)], program.requests)
        for i, habit in enumerate(program.habits)
    ]
    source = random.Random(program.seed)
    with contextlib.ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(program.threads)]
        for habit in habits * program.requests:
            source.choice(threads).submit(next, habit).result()
    return habits


def run(program, library):
    global kept
    habits = serve(program, library)
    if program.ending == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    kept = habits if program.ending == "keeps" else None


def main(library, *seeds):
    for seed in map(int, seeds):
        pid = os.fork()
        if not pid:
            return run(generate(seed), library)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL), generate(seed)
        print(seed, pid, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
