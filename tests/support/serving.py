"""Drives workloads/service.py, which does what it is told while a test looks on."""

import json
import sys

from support import TVMEM, WORKLOADS, Run, one, read, start, tvmem
from wheel_paths import ROOT

API = ROOT / "src/api"
BASE = 256 * 1024 + 32  # the service's own tensors


class Service:
    def __init__(self, libraries, *flags, out="run.ledger"):
        program = [sys.executable, WORKLOADS / "service.py", libraries]
        self.out = out
        self.runner = start(
            TVMEM, "run", "-o", out, *flags, "--", *program, env={"PYTHONPATH": API}
        )
        self.pid = self.reply()

    def reply(self):
        return int(self.runner.stdout.readline() or self.runner.communicate()[1])

    def do(self, *lines):
        """Returns the number that the last line gave."""
        for line in lines:
            print(line, file=self.runner.stdin, flush=True)
            number = self.reply()
        return number

    def mark(self, name, **options):
        return tvmem("mark", self.runner.pid, name, **options)

    def end(self):
        stdout, stderr = self.runner.communicate(timeout=60)
        return Run(stdout, stderr, read(self.out))


def phase(report, name):
    return one(phase for phase in report["phases"] if phase["name"] == name)


def view(name, *flags, path="run.ledger"):
    return json.loads(tvmem("report", "--format", "json", "--phase", name, *flags, path).stdout)
