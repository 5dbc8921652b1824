"""Runs programs on one side of the comparison: stock TVM, or tvmem with one set of settings."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support import environment

HERE = Path(__file__).parent
PATIENCE = 30
HUNG = "hung"


@dataclass
class Outcome:
    pid: int
    status: int | str
    stdout: str
    stderr: str
    ledgers: list
    peak_rss: int | None  # from a program that leaves it in the file `peak`


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


class Side:
    """Runs one program at a time in its folder, where the output and the ledgers land."""

    def __init__(self, folder, libraries, settings):
        folder.mkdir(parents=True)
        self.folder = folder
        self.libraries = libraries
        self.settings = settings
        self.variables = {
            "DIFFERENTIAL_LIBRARIES": libraries,
            "PYTHONPATH": HERE,
            "PYTHONHASHSEED": 0,
            "TVM_USE_RUNTIME_LIB": 1,
            "TVM_NUM_THREADS": 2,
            "TVM_BIND_THREADS": 0,
            "TVM_THREAD_POOL_SPIN_COUNT": 100,
            "OPENBLAS_NUM_THREADS": 1,
            "MALLOC_ARENA_MAX": 4,  # each takes 64 MiB of the margin under an address limit
        } | settings
        self.server = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.server:
            self.server.kill()
            self.server.communicate()
            self.replies.close()

    def with_variables(self, *command):
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        return shlex.join(["exec", "env", *variables, *map(str, command)])

    def shell_command(self, program, path):
        interpreter = self.libraries / "interpreter" if program.native else sys.executable
        limit = f"ulimit -S {program.ulimit}; " if program.ulimit else ""
        return limit + self.with_variables(interpreter, path)

    def run(self, program, path, padding=0):
        """`padding` adds variables, which shifts what Python puts in the heap after them."""
        for name in ["stdout", "stderr"]:
            (self.folder / name).write_bytes(b"")
        peak = self.folder / "peak"
        peak.unlink(missing_ok=True)
        pid, status = (
            self.run_served(path) if program.served else self.run_fresh(program, path, padding)
        )
        stdout, stderr = (
            (self.folder / name).read_text(errors="replace") for name in ["stdout", "stderr"]
        )
        ledgers = set(self.folder.glob("*.ledger"))
        if self.server:
            ledgers -= set(self.folder.glob(f"*.{self.server.pid}.ledger"))
        peak_rss = int(peak.read_text()) if peak.exists() else None
        return Outcome(pid, status, stdout, stderr, sorted(ledgers), peak_rss)

    def start(self, command, **options):
        # Files, not pipes: a server's children share them, and tvmem prints to no other stderr.
        with open(self.folder / "stdout", "ab") as out, open(self.folder / "stderr", "ab") as err:
            return subprocess.Popen(
                ["sh", "-c", f"ulimit -c 0; {command}"],
                env=environment(),
                cwd=self.folder,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **options,
            )

    def run_fresh(self, program, path, padding):
        pads = "".join(f"export PAD{i}={'x' * (500 + 90 * i)}; " for i in range(1, padding + 1))
        process = self.start(pads + self.shell_command(program, path), stdin=subprocess.DEVNULL)
        try:
            return process.pid, process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            kill_group(process.pid)
            process.wait()
            return process.pid, HUNG

    def run_served(self, path):
        if not self.server:
            reader, writer = os.pipe()
            command = self.with_variables(sys.executable, HERE / "server.py", writer)
            self.server = self.start(command, stdin=subprocess.PIPE, pass_fds=[writer], bufsize=0)
            os.close(writer)
            self.replies = os.fdopen(reader, "rb", buffering=0)
        self.server.stdin.write(os.fsencode(path) + b"\n")
        pid = self.reply(3 * PATIENCE)
        assert pid, f"the server does not answer: {(self.folder / 'stderr').read_text()}"
        status = self.reply(PATIENCE)
        if status is None:
            kill_group(pid)
            self.reply(PATIENCE)
        return pid, HUNG if status is None else status

    def reply(self, patience):
        line = select.select([self.replies], [], [], patience)[0] and self.replies.readline()
        return int(line) if line else None
