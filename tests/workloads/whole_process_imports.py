"""Programs that import all of TVM. Usage: whole_process_imports.py FILES CASE [ARGUMENT...]

The tests edit a copy of this file as the advice says. It ends by printing the kernel's high-water
mark.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tvm  # at: import
from tvm.relax import VirtualMachine


def runs(model):
    vm = VirtualMachine(tvm.runtime.load_module(f"{sys.argv[1]}/{model}.so"), tvm.cpu())
    x = tvm.runtime.tensor(np.arange(1000, dtype="float32") / 100)
    print(vm["main"](x).numpy()[:5].tolist())


def sorts():
    runs("top_five")


def on_gpu():
    print(tvm.runtime.tensor(np.ones(9, "float32"), tvm.cuda()).device)
    sorts()


def rpc_client():
    remote = importlib.import_module("tvm.rpc").LocalSession()
    print(tvm.runtime.tensor(np.ones(9, "float32"), remote.cpu()).numpy().sum())


def makes_target():
    tvm.target.Target("c")
    sorts()


def compiles_in_fork():
    sorts()
    if not os.fork():
        tvm.target.Target("c")
        os._exit(0)
    os.wait()


def compiles_in_child():
    sorts()
    subprocess.run([sys.executable, "-c", "import tvm; tvm.target.Target('c')"], check=True)


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10)
