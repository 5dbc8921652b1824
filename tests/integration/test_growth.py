"""Leaks are found, with their facts, and healthy growth is not accused."""

import os
import sys

import pytest
from growth.programs import generate

from support import HOST_SHIM, KIB, MIB, WORKLOADS, execute, line_of, one, profile, read, tvmem


@pytest.fixture
def grow(libraries):
    def run(case, *flags):
        return profile(sys.executable, WORKLOADS / "growing.py", libraries, case, flags=flags)

    return run


def place_of(case):
    return f"{WORKLOADS / 'growing.py'}:{line_of('growing.py', case)}"


@pytest.mark.parametrize(
    ("case", "blocks", "size", "calls", "used_again"),
    [
        ("freed_on_return", 120, MIB, 120, False),
        ("stops_early", 100, MIB, 100, False),
        ("old_versions", 8, 8 * MIB, 70, True),
        ("under_a_burst", 160, 128 * KIB, 1600, False),
        ("beside_a_long_session", 400, 64 * KIB, 400, False),
    ],
)
def test_a_leak_comes_with_its_facts(grow, allocator, case, blocks, size, calls, used_again):
    run = grow(case, "--allocator", allocator)
    finding = one(run.report["findings"])
    facts = finding["growth"]
    assert finding["kind"] == "leak"
    assert f"(growing.py:{line_of('growing.py', case)})" in finding["message"]
    assert blocks <= facts["blocks"] <= blocks + 1  # the VM keeps its last output
    assert (finding["bytes"], facts["used_again"]) == (facts["blocks"] * size, used_again)
    assert facts["bytes_per_call"] == pytest.approx(blocks * size / calls, rel=0.1)
    assert facts["last_call"] - facts["first_call"] == pytest.approx(calls, rel=0.1)
    assert run.report["sites"][finding["site"]]["bytes_at_work_end"] == finding["bytes"]
    assert f"{finding['bytes'] / MIB:.1f} MiB" in run.stderr.split("Live when the work ended")[1]
    assert "growing.py" in tvmem("check", "--no-leaks", "run.ledger", status=1).stdout


def test_workspace_that_failed_kernels_leave_on_threads_that_end(grow, allocator):
    run = grow("stranded_workspace", "--allocator", allocator)
    finding = one(run.report["findings"])
    assert (finding["kind"], finding["growth"]["blocks"]) == ("leak", 300)
    assert "A kernel that fails" in finding["message"] and run.totals["calls"] == 300


@pytest.mark.parametrize("case", ["host_copies", "small_host_copies", "one_growing_buffer"])
@pytest.mark.parametrize("host", ["on", "off"])
def test_growth_of_the_host_fails_the_gate(grow, case, host):
    finding = one(grow(case, "--host", host).report["findings"])
    assert finding["kind"] == "outside-tvm"
    assert finding["bytes"] == pytest.approx(80 * MIB, rel=0.15)
    assert finding["python_line"] == (place_of(case) if host == "on" else None)
    assert "outside-tvm" in tvmem("check", "--no-leaks", "run.ledger", status=1).stdout


@pytest.mark.parametrize(
    "case",
    [
        "longer_conversations",
        "windows_after_warm_up",
        "many_results",
        "weights_on_demand",
        "growing_context",
    ],
)
def test_healthy_growth_passes(grow, case):
    assert grow(case).report["findings"] == []
    tvmem("check", "--no-leaks", "run.ledger")


def test_a_call_is_the_programs_and_not_a_kernels(grow):
    totals = grow("many_results").totals
    assert (totals["calls"], totals["kernel_calls"]) == (1, 16)


def is_judged_rightly(program, report):
    """A leak counts as found only if its own habit is among the finding's callers."""
    findings = [f for f in report["findings"] if f["kind"] in ("leak", "outside-tvm")]
    if not program.leak:
        return not findings
    lines = {line for *_, line in program.leak.__code__.co_lines()}
    for finding in findings:
        frames = [] if finding["site"] is None else report["sites"][finding["site"]]["frames"]
        if any(frame["function"] == program.leak.__name__ for frame in frames):
            return True
        if finding["python_line"] in {f"{program.leak.__code__.co_filename}:{n}" for n in lines}:
            return True
    return False


def read_alone(pid):
    """The forks are one run, and reading one would read all that lie beside it."""
    os.renames(f"{pid}.ledger", f"{pid}/alone.ledger")
    return read(f"{pid}/alone.ledger")


def test_generated_programs(libraries, capsys):
    first, _, last = os.environ.get("TVMEM_TEST_GROWTH", "20").rpartition("-")
    seeds = range(int(first or 1), int(last) + 1)
    env = {"LD_PRELOAD": HOST_SHIM, "TVMEM_OUT": "%p.ledger", "TVMEM_REPORT": "none"}
    env |= {"PYTHONPATH": WORKLOADS.parent, "TVM_USE_RUNTIME_LIB": "1"}
    command = [sys.executable, "-m", "growth.server", libraries / "models.so", *seeds]
    lines = execute(*command, env=env, timeout=60 + 5 * len(seeds)).stdout.splitlines()
    pids = dict(map(int, line.split()) for line in lines)
    programs = [generate(seed) for seed in seeds]
    wrong = [p for p in programs if not is_judged_rightly(p, read_alone(pids[p.seed]))]
    leaking = sum(program.leak is not None for program in programs)
    missed = sum(program.leak is not None for program in wrong)
    healthy, accused = len(programs) - leaking, len(wrong) - missed
    summary = f"{leaking - missed} of {leaking} leaks found, {accused} of {healthy} healthy accused"
    with capsys.disabled():
        print("", summary, *wrong, sep="\n")
    assert missed <= 0.05 * leaking and accused <= 0.02 * healthy, list(map(str, wrong))
