"""Programs whose RSS is known by arithmetic, to run directly under `tvmem ab`. Sizes are in MiB.

Usage: resident.py workers|settle ALLOCATOR=SIZE,SIZE... ...

Each variant takes the sizes that are given for its allocator.
"""

import mmap
import os
import re
import sys
import time
from pathlib import Path

WORKERS = 4
LONGEST_UNSEARCHED = 1  # seconds within which `tvmem ab` finds a new process
START = time.monotonic()


def write(pages):
    for at in range(0, len(pages), mmap.PAGESIZE):
        pages[at] = 1


def take(size):
    pages = mmap.mmap(-1, max(size << 20, 1), mmap.MAP_PRIVATE)
    write(pages)
    return pages


def samples():
    """Counts the sleeps of tvmem's sampling thread, which sleeps after each sample."""
    tasks = Path(f"/proc/{os.getppid()}/task").iterdir()
    (status,) = [(task / "status").read_text() for task in tasks if task.name != str(os.getppid())]
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])


def stay():
    """Waits until tvmem has sampled this state, and keeps it for most of the run's second half."""
    enough = samples() + 8
    while samples() < enough:
        time.sleep(0.01)
    time.sleep((time.monotonic() - START) / 2)


def workers(own, shared, rewritten, spike):
    take(spike).close()
    kept = [take(shared), take(rewritten)]
    ready, say_ready = os.pipe()
    end, say_end = os.pipe()
    for _ in range(WORKERS):
        if os.fork() == 0:
            os.close(say_end)
            kept.append(take(own))
            write(kept[1])
            os.write(say_ready, b".")
            os.read(end, 1)
            os._exit(0)
    for _ in range(WORKERS):
        os.read(ready, 1)
    time.sleep(LONGEST_UNSEARCHED)
    stay()
    os.close(say_end)
    for _ in range(WORKERS):
        os.wait()


def settle(peak, steady):
    with take(steady):
        take(peak - steady).close()
        stay()


if __name__ == "__main__":
    sizes = dict(argument.split("=") for argument in sys.argv[2:])[os.environ["TVMEM_ALLOCATOR"]]
    {"workers": workers, "settle": settle}[sys.argv[1]](*map(int, sizes.split(",")))
