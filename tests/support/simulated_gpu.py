"""Runs workloads/gpu_cases.py on TVM's real CUDA runtime, over the stand-in driver."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from support import WORKLOADS, Run, execute, one, profile

LOG = Path("driver.log")


@dataclass
class GpuRun(Run):
    calls: list  # the driver's own account: name, card and bytes

    @property
    def failed(self):
        return [number for line in self.stdout.splitlines() for number in json.loads(line)]

    def count(self, name):
        return sum(call[0] == name for call in self.calls)

    def held(self, card=0):
        """The bytes allocated from the driver and not yet freed, after each call."""
        levels = [0]
        for name, its_card, size in self.calls:
            if its_card == card and name in ("malloc", "free"):
                levels.append(levels[-1] + (size if name == "malloc" else -size))
        return levels

    def taken(self, card=0):
        """The card's peak, rounded up to the driver's steps of 2 MiB."""
        return max(
            size for name, its_card, size in self.calls if (name, its_card) == ("taken", card)
        )

    def device(self, card=0):
        return one(device for device in self.report["devices"] if device["name"] == f"cuda:{card}")

    def message(self, kind):
        return one(found["message"] for found in self.report["findings"] if found["kind"] == kind)


@dataclass
class SimulatedGpu:
    libraries: Path
    driver: Path

    def command(self, *case):
        return [sys.executable, WORKLOADS / "gpu_cases.py", self.libraries, *case]

    def environment(self, mib=81920, **extra):
        return {
            "LD_LIBRARY_PATH": self.driver,
            "TVM_USE_RUNTIME_LIB": 1,
            "STANDIN_CUDA_LOG": LOG,
            "STANDIN_CUDA_MIB": mib,
        } | extra

    def stock(self, *case, **environment):
        LOG.unlink(missing_ok=True)
        done = execute(*self.command(*case), env=self.environment(**environment))
        return GpuRun(done.stdout, done.stderr, {}, read_calls())

    def profile(self, *case, flags=(), out="run.ledger", **environment):
        LOG.unlink(missing_ok=True)
        env = self.environment(**environment)
        run = profile(*self.command(*case), flags=flags, out=out, env=env)
        return GpuRun(run.stdout, run.stderr, run.report, read_calls())

    def fit(self, *case, **environment):
        return self.profile(*case, flags=["--gpu-pool", "fit"], **environment)


def read_calls():
    lines = (line.split() for line in LOG.read_text().splitlines())
    return [(name, int(card), int(size)) for name, card, size in lines]
