"""Running programs under tvmem, and reading what they leave."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support.ledger_file import MAGIC, Ledger
from wheel_paths import ROOT

KIB = 1 << 10
MIB = 1 << 20
BUILD = Path(os.environ.get("TVMEM_TEST_BUILD", ROOT / "build")).resolve()
TVMEM = BUILD / "tvmem"
SHIM = BUILD / "libtvmem.so"
HOST_SHIM = BUILD / "libtvmem-host.so"
WORKLOADS = ROOT / "tests/workloads"
SAMPLES = ROOT / "tests/samples"
TENSOR, STORAGE, WORKSPACE = (f"cpu:0/{role}/global" for role in ["tensor", "storage", "workspace"])
PAIRS = [
    ("tvm", "tvm"),
    ("jemalloc", "bump"),
    ("naive", "naive"),
    ("split", "split"),
    ("jemalloc", "pool"),
    ("tvm", "jemalloc"),
]


class Library:
    """The build that a test preloads, and its flags for `tvmem run`. `either_library` sets them."""

    path = SHIM
    flags = ()


def environment(**extra):
    """TVM halves the core count, so the tests ask for two threads."""
    ours = ("TVMEM_", "LD_PRELOAD", "NO_COLOR")
    clean = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    fixed = {"TVM_NUM_THREADS": "2", "TVMEM_TOOL": str(TVMEM), "OPENBLAS_NUM_THREADS": "1"}
    return clean | fixed | {key: str(value) for key, value in extra.items()}


def execute(*command, status=0, env=None, timeout=180, **options):
    """Runs a command in the current directory, which is the test's own."""
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "stdin": subprocess.DEVNULL,
    } | options
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**env or {}),
        timeout=timeout,
        text=True,
        errors="surrogateescape",
        check=False,
        **options,
    )
    assert status is None or done.returncode == status, (done.stdout, done.stderr)
    return done


def start(*command, env=None, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
    return subprocess.Popen(
        list(map(str, command)), env=environment(**env or {}), text=True, **pipes
    )


def tvmem(*arguments, **options):
    return execute(TVMEM, *arguments, **options)


def preloaded(*command, env=None, **options):
    return execute(*command, env={"LD_PRELOAD": Library.path} | (env or {}), **options)


class Report(dict):
    """A JSON report, and the ledger that it was made from, if any."""

    ledger = None


def read(path):
    report = Report(json.loads(tvmem("report", "--format", "json", path).stdout))
    content = Path(path).read_bytes()
    if content.startswith(MAGIC):
        report.ledger = Ledger(content)
    return report


def assert_adds_up(report):
    """Checks that the sites add up to the ledger's separate counters.

    The report's own totals are sums of its sites, so they prove nothing. `report` must come
    from `read` of a ledger that no process is writing.
    """

    def total(key, prefix=""):
        return sum(site[key] for site in report["sites"] if site["scope"].startswith(prefix))

    assert total("bytes_at_peak", "cpu:") == report["totals"]["peak_bytes"], "peak_bytes"
    ledger = report.ledger
    scopes, devices = ledger.live_bytes()
    assert total("allocations") == ledger.allocations(), "allocations"
    assert [scope["live_bytes"] for scope in report["scopes"]] == scopes, "live_bytes of scopes"
    assert [
        total("live_bytes", "cpu:"),
        *(total("live_bytes", device["name"] + "/") for device in report["devices"]),
    ] == devices, "live_bytes of devices"


@dataclass
class Run:
    stdout: str
    stderr: str
    report: dict

    @property
    def totals(self):
        return self.report["totals"]

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.report["findings"]]

    def scope(self, name):
        return one(scope for scope in self.report["scopes"] if scope["name"] == name)

    def sites(self, **wanted):
        return [site for site in self.report["sites"] if wanted.items() <= site.items()]

    def site(self, **wanted):
        return one(self.sites(**wanted))


def profile(*command, flags=(), out="run.ledger", env=None, **options):
    """Runs a command under `tvmem run`. It uses the arenas unless told another allocator."""
    env = {"TVMEM_ALLOCATOR": "jemalloc"} | (env or {})
    done = tvmem("run", "-o", out, *Library.flags, *flags, "--", *command, env=env, **options)
    report = read(out)
    assert_adds_up(report)
    return Run(done.stdout, done.stderr, report)


def one(items):
    items = list(items)
    assert len(items) == 1, items
    return items[0]


def wait_until(condition, patience=60):
    """Returns the condition's first true value. Fails after `patience` seconds."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)
    return value


def process_state(pid):
    """The letter that ps shows, or None once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def line_of(file, mark):
    """The number of the line that ends in `at: MARK`."""
    lines = (WORKLOADS / file).read_text().splitlines()
    return one(n for n, line in enumerate(lines, 1) if line.endswith(f" at: {mark}"))


def python_line(mark):
    return f"{WORKLOADS / 'cases.py'}:{line_of('cases.py', mark)}"


def ledgers():
    return sorted(Path().glob("*.ledger"))


def python_case(libraries, *case):
    return [sys.executable, WORKLOADS / "cases.py", libraries, *case]
