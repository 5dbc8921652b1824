"""Leaks are found, with their facts. Other growth does not pass, and healthy programs do."""

import math
import os
import signal
import sys
from collections import Counter

import pytest

from generated.growth.habits import PLAINLY_LEAKING
from generated.growth.programs import generate
from support import (
    HOST_SHIM,
    KIB,
    MIB,
    SHIM,
    TVMEM,
    WORKLOADS,
    execute,
    line_of,
    one,
    preloaded,
    profile,
    read,
    start,
    tvmem,
)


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
    assert f"leak: {finding['message']}" in run.stderr
    live = tvmem("report", "run.ledger").stdout.split("Live when the work ended")[1]
    assert f"{finding['bytes'] / MIB:.1f} MiB" in live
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
        "nothing_but_start_up",
        "a_few_requests",
        "copied_results",
        "touched_cache",
        "forked_workers",
    ],
)
@pytest.mark.parametrize("flags", [["--host=on"], ["--host=off", "--allocator=tvm"]], ids=" ".join)
def test_healthy_growth_passes(grow, case, flags):
    assert grow(case, *flags).report["findings"] == []
    tvmem("check", "--no-leaks", "run.ledger")


def test_one_step_after_the_last_call_passes(grow):
    grow("saved_in_one_piece")
    tvmem("check", "--no-leaks", "run.ledger")


def undecided(*flags):
    """What `check` says, on one line."""
    return " ".join(tvmem("check", "--no-leaks", *flags, "run.ledger", status=2).stderr.split())


@pytest.mark.parametrize(
    ("case", "line", "words"),
    [
        ("few_answers", None, "grew by 16.0 MiB from call 2 to 4 of 4"),
        ("growing_context", None, "TVM's memory grew"),
        ("longer_block", None, "TVM's memory grew"),
        ("longer_block_after_a_gap", None, "TVM's memory grew"),
        ("longer_block_without_calls", None, "with no calls"),
        ("rare_reloads", None, "grew by 16.0 MiB"),
        ("released_before_the_last_call", None, "then released"),
        ("late_beside_an_old_block", None, "TVM's memory grew"),
        ("tensors_without_calls", None, "grew by 47.5 MiB with no calls"),
        ("tensors_after_the_last_call", "tensors_without_calls", "grew by 47.5 MiB after call"),
        ("below_a_burst_without_calls", "below_a_burst", "with no calls"),
        ("logs_without_calls", None, "host's memory grew by 64.0 MiB with no calls"),
        ("logs_after_the_last_call", "logs_without_calls", "host's memory grew"),
        ("small_objects", None, "host's memory grew"),
    ],
)
def test_growth_that_no_rule_explains_is_undecided(grow, case, line, words):
    assert grow(case).report["findings"] == []
    said = undecided()
    assert words in said and f"(growing.py:{line_of('growing.py', line or case)})" in said


@pytest.mark.parametrize(
    ("case", "subject"),
    [
        ("late_logs", "the RSS"),
        ("small_objects", "the RSS"),
        ("logs_without_calls", "the RSS"),
        ("logs_after_the_last_call", "the RSS"),
        ("shared_mappings", "shared memory"),
    ],
)
def test_growth_of_the_host_does_not_pass_under_a_bare_preload(libraries, case, subject):
    command = [sys.executable, WORKLOADS / "growing.py", libraries, case]
    preloaded(*command, env={"LD_PRELOAD": SHIM, "TVMEM_OUT": "run.ledger"})
    said = undecided()
    assert subject in said and "--host on" in said


def test_shared_mappings_that_pile_up_are_a_leak(grow):
    finding = one(grow("shared_mappings").report["findings"])
    assert (finding["bytes"], finding["python_line"]) == (60 * MIB, place_of("shared_mappings"))
    assert "shared memory" in tvmem("check", "--no-leaks", "run.ledger", status=1).stdout


def test_a_pool_that_still_grows_is_no_leak_and_no_pass(grow):
    assert grow("ever_new_lengths", "--allocator=tvm").kinds == ["pool-growth"]
    assert "--allocator jemalloc" in undecided()
    grow("ever_new_lengths", "--allocator=jemalloc")
    tvmem("check", "--no-leaks", "run.ledger")


def test_growth_in_a_forked_worker_is_undecided(libraries):
    profile(sys.executable, WORKLOADS / "growing.py", libraries, "forked_workers", 64 * KIB)
    assert "TVM's memory grew" in undecided()


def test_growth_on_a_device_is_undecided(gpu):
    gpu.profile("never_trims")
    assert "cuda:0/tensor" in undecided()


def test_each_phase_has_a_floor_of_its_own(serve):
    service = serve()
    longer = "[(kept.clear(), kept.append(tensor(n / 8)), not answer()) for n in range(1, %d)]"
    for name, work in [
        ("grows", longer % 100),
        ("level", "[not answer() for _ in range(400)]"),
        ("loads", "kept.append(tensor(8))"),
    ]:
        service.mark(name)
        service.do(work)
    service.end()
    assert "TVM's memory grew" in undecided("--phase=grows")
    assert "grew by 8.0 MiB in the phase" in undecided("--phase=loads")
    for name in ["startup", "level"]:
        tvmem("check", "--no-leaks", "--phase", name, "run.ledger")


@pytest.mark.parametrize(("host", "ending"), [("on", "exits"), ("off", "terminated")])
def test_a_busy_service_passes_while_it_runs_and_afterwards(libraries, host, ending):
    command = [sys.executable, WORKLOADS / "growing.py", libraries, "service"]
    with start(TVMEM, "run", "-o", "run.ledger", "--host", host, "--", *command) as wrapper:
        pid = int(wrapper.stdout.readline())
        tvmem("check", "--no-leaks", "run.ledger")
        if ending == "terminated":
            os.kill(pid, signal.SIGTERM)
            wrapper.wait()
        wrapper.communicate()
    tvmem("check", "--no-leaks", "run.ledger")


def test_a_call_is_the_programs_and_not_a_kernels(grow):
    totals = grow("many_results").totals
    assert (totals["calls"], totals["kernel_calls"]) == (1, 16)


def leaks_of(report):
    return [finding for finding in report["findings"] if finding["kind"] in ("leak", "outside-tvm")]


def status_of(report):
    return 1 if leaks_of(report) else 0 if report["floor"]["level"] else 2


def names_its_habit(program, report):
    """Is the habit that leaks among a finding's callers?"""
    lines = {line for *_, line in program.leak.__code__.co_lines()}
    for finding in leaks_of(report):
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
    command = [sys.executable, "-m", "generated.growth.server", libraries / "models.so", *seeds]
    lines = execute(*command, env=env, timeout=60 + 5 * len(seeds)).stdout.splitlines()
    pids = dict(map(int, line.split()) for line in lines)
    leaking, healthy, named, odd = Counter(), Counter(), Counter(), []
    for program in map(generate, seeds):
        report = read_alone(pids[program.seed])
        status = status_of(report)
        (leaking if program.leak else healthy)[status] += 1
        if program.leak in PLAINLY_LEAKING:
            named[names_its_habit(program, report)] += 1
        if bool(status) != bool(program.leak):
            odd.append(f"status {status} for {program}")
    with capsys.disabled():
        for name, counts in [("leaking", leaking), ("healthy", healthy)]:
            print(f"\n{name}: {[counts[status] for status in range(3)]} by status", end="")
        print("", f"plain leaks named: {named[True]} of {named.total()}", *odd, sep="\n")
    assert not leaking[0], odd
    assert healthy[1] <= 0.01 * healthy.total(), odd
    assert healthy[2] <= math.ceil(0.05 * healthy.total()), odd
    assert named[False] <= 0.05 * named.total()
