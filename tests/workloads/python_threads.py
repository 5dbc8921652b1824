"""Allocates a size of its own on each kind of Python thread. Usage: python_threads.py BRIDGE"""

import _thread
import ctypes
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

allocate = ctypes.CDLL(sys.argv[1]).allocate


class Crowded(threading.Thread):
    """Too many attributes for the keys that instances share."""

    def __init__(self, size):
        for i in range(100):
            setattr(self, f"attribute{i}", i)
        super().__init__(name="crowded", target=lambda: allocate(size))


def finish(thread):
    thread.start()
    thread.join()


def fork():
    allocate(1009)
    if not os.fork():
        allocate(1009)
        os._exit(0)
    os.wait()


allocate(1001)
finish(threading.Thread(name="loader", target=lambda: allocate(1002)))
finish(threading.Thread(name="推論 é", target=lambda: allocate(1003)))

thread = threading.Thread(name="renamed", target=lambda: allocate(1004))
vars(thread)["_name"] = "with a dict"
finish(thread)

finish(Crowded(1005))

thread = threading.Thread(name="odd keys", target=lambda: allocate(1006))
thread.__dict__ = {7: "no attribute", **vars(thread)}
finish(thread)

with ThreadPoolExecutor(1, "pool") as pool:
    pool.submit(lambda: allocate(1007))

finish(threading.Thread(name="x" * 10_000, target=lambda: allocate(1008)))
finish(threading.Thread(name="forker", target=fork))

# The rest have no name that could be read.
done = threading.Event()
_thread.start_new_thread(lambda: (allocate(1010), done.set()), ())
done.wait()


def spoil_name():
    threading.current_thread()._name = 12345
    allocate(1011)


def _bootstrap():
    """It has the name of threading's own function, and no `self`."""
    allocate(1012)
    done.set()


finish(threading.Thread(name="spoiled", target=spoil_name))
done.clear()
_thread.start_new_thread(_bootstrap, ())
done.wait()
