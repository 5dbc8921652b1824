"""Takes and frees host memory from ever new stacks, as a compiler does.

Usage: many_places.py BRIDGE COUNT
"""

import ctypes
import sys
import threading

MIB = 1 << 20
allocate = ctypes.PyDLL(sys.argv[1]).allocate


def descend(path, depth):
    """Each bit of the path picks a line, so each path has a stack of its own."""
    if not depth:
        return eval(compile("b'x' * size", f"<model {path}>", "eval"), {"size": 100_000})
    if path >> depth % 20 & 1:
        return descend(path, depth - 1)
    return descend(path, depth - 1)


def churn(first, count):
    for path in range(first, first + count):
        descend(path, 50)


def spike():
    return len(b"x" * (96 * MIB))  # at: spike


def keep():
    return b"x" * (32 * MIB)  # at: kept


def main(count):
    allocate(1000)
    churn(0, count)
    kept = keep()
    spike()
    threads = [threading.Thread(target=churn, args=(n * count, count // 2)) for n in [1, 2]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return kept


KEPT = main(int(sys.argv[2]))
