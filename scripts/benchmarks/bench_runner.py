"""Runs commands in interleaved rounds and compares them round by round."""

import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Sample = dict[str, Any]
Metric = Callable[[Sample], float]

ROOT = Path(__file__).resolve().parents[2]
TOOL = str(ROOT / "build/tvmem")
SHIM = str(ROOT / "build/libtvmem.so")


@dataclass
class Variant:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)


@dataclass
class Spread:
    """A median with the quartiles around it."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(values: list[float]) -> "Spread":
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        return Spread(median, low, high)

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"


def time_outputs(outputs: Iterable[bytes]) -> None:
    """For a workload: prints its JSON line."""
    digest = hashlib.sha256()
    start = time.perf_counter()
    for output in outputs:
        digest.update(output)
    seconds = time.perf_counter() - start
    peak_rss = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    print(json.dumps({"seconds": seconds, "peak_rss": peak_rss, "output": digest.hexdigest()}))


def run_once(variant: Variant) -> Sample:
    """The workload's JSON line."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TVMEM_", "LD_PRELOAD"))}
    environment = {**inherited, "TVMEM_REPORT": "none", "TVMEM_OUT": "run.ledger"}
    with tempfile.TemporaryDirectory() as directory:
        done = subprocess.run(
            variant.command,
            env=environment | variant.environment,
            cwd=directory,
            capture_output=True,
            text=True,
            check=False,
        )
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode or not lines or "cannot be preloaded" in done.stderr:
        sys.exit(f"bench: {variant.name} failed: {done.stderr}")
    sample: Sample = json.loads(lines[-1])
    return sample


def interleave(title: str, variants: list[Variant], rounds: int) -> None:
    """Each round runs every variant once, in a new order: a run can be slowed by the one before."""
    start = time.monotonic()
    print(f"{title}: {rounds} rounds of {len(variants)}", end="", file=sys.stderr, flush=True)
    run_once(variants[0])  # warms the page cache
    for turn in range(rounds):
        for variant in random.Random(turn).sample(variants, len(variants)):
            variant.samples.append(run_once(variant))
        print(".", end="", file=sys.stderr, flush=True)
    print(f" {time.monotonic() - start:.0f} s", file=sys.stderr)


def median(variant: Variant, metric: Metric) -> float:
    return statistics.median(map(metric, variant.samples))


def ratio(variant: Variant, base: Variant, metric: Metric) -> Spread:
    pairs = zip(variant.samples, base.samples, strict=True)
    return Spread.of([metric(a) / metric(b) for a, b in pairs])
