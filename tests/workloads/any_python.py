"""Programs for any Python from 3.10, one per function. Usage: any_python.py BRIDGE CASE [N]"""

import contextlib
import ctypes
import os
import resource
import sys
import threading
import time

WITHOUT_GIL = ctypes.CDLL(sys.argv[1]).allocate
WITH_GIL = ctypes.PyDLL(sys.argv[1]).allocate


def empty_builtins():
    """A worker first allocates while the main thread runs without builtins, as namedtuples do."""
    started, done = threading.Event(), []

    def work():
        started.wait()
        WITHOUT_GIL(1000)  # at: worker
        time.sleep(0.1)
        done.append(True)

    threading.Thread(target=work).start()
    names = {"__builtins__": {}, "started": started, "done": done, "sleep": time.sleep}
    exec("started.set()\nwhile not done: sleep(0.001)", names)


def loader_walk():
    """Python code inside dl_iterate_phdr, as threadpoolctl runs it, while a worker allocates."""
    inside, done = threading.Event(), threading.Event()

    def work():
        inside.wait()
        WITH_GIL(1000)  # at: beside
        done.set()

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
    def visit(*_):
        inside.set()
        return done.wait()

    WITH_GIL(1)
    threading.Thread(target=work).start()
    ctypes.CDLL(None).dl_iterate_phdr(visit, None)


def named_cells(count):
    for i in range(int(count)):
        exec(compile("WITH_GIL(9)", f"<cell {i:0100}>", "exec"))


def descriptors_run_out():
    WITH_GIL(1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    opened = []
    with contextlib.suppress(OSError):
        while True:
            opened.append(os.open("/dev/null", os.O_RDONLY))
    named_cells(2000)
    for descriptor in opened:
        os.close(descriptor)
    WITH_GIL(1000)  # at: recovered


def one_line():
    WITH_GIL(1000)  # at: line


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
