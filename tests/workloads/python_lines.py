"""Allocates from known lines, each with its own size. Runs on any Python from 3.9."""

import ctypes
import sys
import threading

WITHOUT_GIL = ctypes.CDLL(sys.argv[1]).allocate
WITH_GIL = ctypes.PyDLL(sys.argv[1]).allocate


def leaf(allocate, size):
    allocate(size)  # at: leaf


def generator():
    yield WITHOUT_GIL(1003)  # at: generator


class Modèle:
    def __init__(self):
        WITH_GIL(1004)  # at: init

    def 推論(self):
        WITH_GIL(1005)  # at: unicode


def in_thread():
    leaf(WITHOUT_GIL, 1006)  # at: thread


leaf(WITH_GIL, 1001)  # at: with
leaf(WITHOUT_GIL, 1002)  # at: without
list(generator())
for _ in range(200):  # enough for the interpreter to specialize the calls
    Modèle().推論()  # at: loop
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()

# These code objects tend to land at one address, one after another.
for line in range(1, 41):
    exec(compile("\n" * (line * 9) + f"WITH_GIL({2000 + line})", "<made>", "exec"))
