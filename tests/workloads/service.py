"""Evaluates each line of its input, and prints a number for it. Usage: service.py LIBRARIES"""

import ctypes
import os
import sys
import threading
from pathlib import Path

import numpy as np

os.environ["TVM_USE_RUNTIME_LIB"] = "1"
import tvm
from tvm.runtime.vm import VirtualMachine

import tvmem

MIB = 1 << 20
LIBRARIES = Path(sys.argv[1])
KERNELS = tvm.runtime.load_module(str(LIBRARIES / "kernels.so"))
MODEL = VirtualMachine(tvm.runtime.load_module(str(LIBRARIES / "models.so")), tvm.cpu())
SMALL = tvm.runtime.tensor(np.zeros(4, "float32"))
RESULT = tvm.runtime.empty([4], "float32")
kept = []


def tensor(mib):
    made = tvm.runtime.empty([int(mib * MIB) // 4], "float32")  # at: tensor
    ctypes.memset(np.from_dlpack(made).ctypes.data, 1, int(mib * MIB))
    return made


def array(mib):
    return np.ones(mib * MIB, "uint8")  # at: array


def kernel(name="takes_3m"):
    KERNELS[name](SMALL, RESULT)


def answer():
    return MODEL["double"](QUESTION)  # at: answer


def rss():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def fork(work):
    """The worker does its work, and stays until this process and the later workers end."""
    (ready, tell), (end, held_by_parent) = os.pipe(), os.pipe()
    if pid := os.fork():
        os.read(ready, 1)
        return pid
    os.close(held_by_parent)
    kept.append(work())
    os.write(tell, b"x")
    os.read(end, 1)
    os._exit(0)


def tagged(name, work):
    with tvmem.tag(name):
        return work()


QUESTION = tensor(0.25)
print(os.getpid(), flush=True)
for line in sys.stdin:
    result = eval(line)
    print(result if type(result) is int else 0, flush=True)
    del result
