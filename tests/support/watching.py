"""Holds the processes of a run at their peak while `tvmem run` and the test measure them."""

import re
import time
from contextlib import contextmanager
from pathlib import Path

from support import KIB, TVMEM, one, start, tvmem, wait_until

# Seconds. `tvmem run` searches for new processes and scans shared memory at least this often.
SEARCH_PERIOD = 1


def number_in(path, key):
    return int(re.search(rf"^{key}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)[1])


def wait_for_samples(wrapper):
    """Returns once `tvmem run` has sampled the processes that it knows, as they are now.

    Its sampling thread sleeps after each sample, and the kernel counts those sleeps.
    """
    tasks = Path(f"/proc/{wrapper.pid}/task")
    thread = one(wait_until(lambda: [t for t in tasks.iterdir() if t.name != str(wrapper.pid)]))

    def sleeps():
        return number_in(thread / "status", "voluntary_ctxt_switches")

    enough = sleeps() + 4
    wait_until(lambda: sleeps() >= enough)


def let_watch_look(wrapper):
    """As `wait_for_samples`, but `tvmem run` has also found any new process or shared file.

    A search runs on a timer and cannot be seen from outside, so this waits out its period.
    """
    time.sleep(SEARCH_PERIOD)
    wait_for_samples(wrapper)


def family_of(workers):
    return {*workers, *(number_in(f"/proc/{pid}/status", "PPid") for pid in workers)}


def held_by(pids):
    """Their memory, by the kernel. Files count by RSS, as other programs would lower the PSS."""
    keys = ["Pss_Anon", "Pss_Shmem"]
    ours = sum(number_in(f"/proc/{pid}/smaps_rollup", key) for pid in pids for key in keys)
    return (ours + max(number_in(f"/proc/{pid}/status", "RssFile") for pid in pids)) * KIB


@contextmanager
def holding(process, count):
    """Yields the pids of the next `count` processes to call hold(), and then releases them."""
    yield [int(process.stdout.readline()) for _ in range(count)]
    process.stdin.write("." * count)
    process.stdin.flush()


def watched(*command, rounds=(3,), out="run.ledger"):
    """Returns the maximum of `held_by` for the held processes and their parents, and the report."""
    most = 0
    with start(TVMEM, "run", "-o", out, "--", *command) as wrapper:
        for count in rounds:
            with holding(wrapper, count) as pids:
                let_watch_look(wrapper)
                most = max(most, held_by(family_of(pids) - {wrapper.pid}))
        text = wrapper.communicate()[1]
    assert wrapper.returncode == 0, text
    return most, text


def check(*arguments, status=0):
    """Runs `tvmem check`, and returns its output on one line."""
    done = tvmem("check", *arguments, status=status)
    return " ".join((done.stdout + done.stderr).split())


def gaps(run):
    return [gap["kind"] for gap in run["not_counted"]]
