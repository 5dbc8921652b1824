"""Runs each seed's program on two sides, and says how the second differs from stock TVM."""

import difflib
import json
import os
import queue
import re
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from support import MIB, tvmem

from .sides import Side

LAYOUTS = 16  # of glibc's heap that are tried
BATCH = 50  # programs for each start of a server
# tvmem's messages, and the frames of its hooks, but not of its wrapper, in TVM's tracebacks.
OWN_LINE = re.compile(r'tvmem: |  File "(.*/)?shim/hooks/(?!operators)\w+\.c", line ')


def first_difference(name, expected, actual):
    changes = [line for line in difflib.unified_diff(expected, actual, n=0) if line[0] != "@"][2:]
    if changes:
        yield f"{name} differs: {' | '.join(changes[:3])[:300]}"


def faults_of_program(program, stock):
    """A program that fails in the same way on both sides would prove nothing."""
    if stock.status != program.status or "finished" not in stock.stdout.splitlines():
        yield f"on stock TVM it ends early or with {stock.status}: {stock.stderr[-300:]}"
    elif stock.stderr and program.status == 0:
        yield f"on stock TVM it complains: {stock.stderr[-300:]}"


def differences(stock, other, has_reports):
    if other.status != stock.status:
        yield f"status {other.status}, and {stock.status} on stock TVM"
    yield from first_difference("stdout", stock.stdout.splitlines(), other.stdout.splitlines())
    expected = stock.stderr.splitlines()
    actual = [line for line in other.stderr.splitlines() if not OWN_LINE.match(line)]
    if has_reports:  # their lines have no mark, so only the program's own can be compared
        expected = [line for line in expected if line]
        actual = [line for line in actual if line in expected]
    yield from first_difference("stderr", expected, actual)


def is_too_large(peak_rss, stocks):
    return peak_rss > stocks * 1.03 + 8 * MIB


def faults_of_ledgers(outcome, settings):
    reports = []
    for ledger in outcome.ledgers:
        done = tvmem("report", "--format", "json", ledger, status=None)
        if done.returncode:
            yield f"{ledger.name} does not open: {done.stderr.strip()}"
        else:
            reports.append(json.loads(done.stdout))
    recorded = any(
        report["pid"] == outcome.pid
        and report["totals"]["allocations"]
        and report["allocator"] == settings.get("TVMEM_ALLOCATOR", "jemalloc")
        for report in reports
    )
    if not recorded and "tvmem: the ledger is not saved" not in outcome.stderr:
        yield "the library recorded nothing"


class Comparison:
    """Without `shim`, the second side is stock too, which tests the programs themselves."""

    def __init__(self, scratch, kept, libraries, shim):
        self.scratch = scratch
        self.kept = kept
        self.libraries = libraries
        self.shim = shim
        self.batches = queue.SimpleQueue()
        self.failures = {}
        self.explained = []  # peaks that are too high only in some layouts of glibc's heap

    def run(self, programs):
        """Returns a description of each failure, by seed."""
        alike = defaultdict(list)
        for program in programs:
            alike[program.settings if self.shim else ((),)].append(program)
        workers = len(os.sched_getaffinity(0)) + 1  # one more, as programs also sleep
        size = min(BATCH, max(1, len(programs) // workers // 2))
        for settings, group in sorted(alike.items(), key=lambda item: -len(item[1])):
            for first in range(0, len(group), size):
                self.batches.put((settings, group[first : first + size]))
        for _ in range(workers):
            self.batches.put(None)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(self.work, range(workers)))
        return dict(sorted(self.failures.items()))

    def work(self, number):
        with Side(self.scratch / f"stock-{number}", self.libraries, {}) as stock:
            for settings, programs in iter(self.batches.get, None):
                folder = self.scratch / f"batch-{programs[0].seed}"
                with ExitStack() as stack:
                    others = [
                        stack.enter_context(Side(folder / str(i), self.libraries, dict(variables)))
                        for i, variables in enumerate(settings)
                    ]
                    for program in programs:
                        self.try_program(program, stock, others)
                shutil.rmtree(folder)

    def try_program(self, program, stock, others):
        folder = self.kept / str(program.seed)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        path = folder / ("program.txt" if program.native else "program.py")
        path.write_text(program.text)
        expected = stock.run(program, path)
        if all(self.compare(program, path, expected, stock, other) for other in others):
            shutil.rmtree(folder)

    def faults_of_peak(self, program, path, sides, outcomes):
        """A peak moves with the layout of glibc's heap, which follows the environment, on stock TVM
        too. A fault of tvmem's shows in every layout."""
        stocks, ours = ([outcome.peak_rss] for outcome in outcomes)
        while is_too_large(min(ours), max(stocks)) and len(stocks) < LAYOUTS:
            for side, peaks in zip(sides, [stocks, ours], strict=True):
                peaks.append(side.run(program, path, padding=len(peaks)).peak_rss)
        in_mib = [", ".join(str(peak // MIB) for peak in peaks) for peaks in [ours, stocks]]
        text = "peak RSS {} MiB; on stock TVM {}".format(*in_mib)
        if is_too_large(min(ours), max(stocks)):
            return [text]
        if len(stocks) > 1:
            self.explained.append(f"seed {program.seed}: {text}")
        return []

    def compare(self, program, path, expected, stock, other):
        """Returns whether they are alike. Otherwise the evidence is kept beside the program."""
        folder = path.parent
        actual = other.run(program, path)
        has_reports = other.variables.get("TVMEM_REPORT") == "text"
        faults = [
            *faults_of_program(program, expected),
            *differences(expected, actual, has_reports),
        ]
        if self.shim:
            faults += faults_of_ledgers(actual, other.variables)
        if program.compares_peak and not faults:
            faults += self.faults_of_peak(program, path, [stock, other], [expected, actual])
        if not faults:
            for ledger in actual.ledgers:
                ledger.unlink()
            return True
        for ledger in actual.ledgers:
            shutil.move(ledger, folder)
        for name, side in [("stock", stock), ("other", other)]:
            (folder / f"{name}.sh").write_text(side.shell_command(program, path) + "\n")
            for stream in ["stdout", "stderr"]:
                shutil.copy(side.folder / stream, folder / f"{name}.{stream}")
        how = ["served" if program.served else "fresh", *map("=".join, other.settings.items())]
        how += [f"ulimit {program.ulimit}"] if program.ulimit else []
        title = f"seed {program.seed} ({', '.join(how)}): {path}"
        self.failures[program.seed] = "\n    ".join([title, *faults])
        print(self.failures[program.seed], flush=True)
        return False
