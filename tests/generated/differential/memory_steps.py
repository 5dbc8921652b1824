"""What the programs of memory_programs.py are made of. Sizes are in int32 values.

One thing happens at a time, so the peak RSS does not depend on timing.
"""

import ctypes
import os
import threading
import zlib
from pathlib import Path

import numpy as np
import tvm
from tvm.runtime.vm import VirtualMachine

LIBRARY = str(Path(os.environ["DIFFERENTIAL_LIBRARIES"], "kernels.so"))


def view(tensor):
    length = tensor.shape[0]
    return np.frombuffer((ctypes.c_int32 * length).from_address(tensor.data_ptr()), "int32")


def filled(length, written=1.0):
    tensor = tvm.runtime.empty((length,), "int32")
    view(tensor)[: max(1, int(length * written))] = length
    return tensor


def array(length):
    return np.full(length, length, "int32")


def show(tensor):
    print(zlib.crc32(view(tensor)[:4096]))


class Program:
    """Each step that keeps something has a name for it, by which a later one drops it."""

    def __init__(self):
        self.kept = {}
        self.library = tvm.runtime.load_module(LIBRARY)

    def tensor(self, name, length, written):
        self.kept[name] = filled(length, written)

    def array(self, name, length):
        self.kept[name] = array(length)

    def many(self, name, count, length, kept_every):
        self.kept[name] = [filled(length) for _ in range(count)][::kept_every]

    def compute(self, length, rounds):
        values = array(length)
        for _ in range(rounds):
            values = (values * 3 + 1) ^ (values >> 1)
        print(values[-1])

    def round_trip(self, length, rounds):
        for _ in range(rounds):
            print(tvm.runtime.tensor(array(length) + 1).numpy()[-1])

    def load(self, name, lengths, way):
        if way == "streamed":
            weights = [tvm.runtime.tensor(array(length)) for length in lengths]
        elif way == "from bytes":
            stored = {str(i): array(length) for i, length in enumerate(lengths)}
            stored = tvm.runtime.save_param_dict(stored)
            weights = list(tvm.runtime.load_param_dict(stored).values())
        else:
            weights = [array(length).copy() for length in lengths]
            if way == "all at once":
                weights = [tvm.runtime.tensor(weight) for weight in weights]
            for i in range(len(weights) if way == "one by one" else 0):
                weights[i] = tvm.runtime.tensor(weights[i])
        self.kept[name] = weights

    def export(self, name):
        """Turns loaded weights back into arrays, one by one."""
        weights = self.kept[name]
        for i in range(len(weights)):
            weights[i] = weights[i].numpy()

    def serve(self, name, function, pool, lengths, kept_results):
        run = VirtualMachine(self.library, tvm.cpu(), memory_cfg=pool)[function]
        results = []
        for length in lengths:
            results = [run(tvm.runtime.tensor(array(length))), *results[: kept_results - 1]]
            show(results[0])
        self.kept[name] = results

    def workspace(self, lengths):
        kernel, out = self.library.get_function("serial", query_imports=True), filled(1)
        for length in lengths:
            kernel(filled(-(-length // 256)), out, 256, 0, 0)
            show(out)

    def clear_pools(self):
        tvm.get_global_func("vm.builtin.memory_manager.clear")()

    def drop(self, name):
        del self.kept[name]

    def in_thread(self, step, *arguments):
        thread = threading.Thread(target=getattr(self, step), args=arguments)
        thread.start()
        thread.join()

    def finish(self):
        status = Path("/proc/self/status").read_text()
        Path("peak").write_text(str(int(status.split("VmHWM:")[1].split()[0]) * 1024))
        print("finished")
