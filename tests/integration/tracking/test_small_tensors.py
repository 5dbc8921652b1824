"""Small tensors that come and go below an earlier peak are counted as any others."""

from signal import SIGKILL

import pytest

from support import KIB, MIB, SHIM, TVMEM, one, profile, read, start, tvmem
from support.harm import line_in, program

ROUNDS = 10000
HELD = 15 * 16 * KIB


def site_at(run, mark):
    line = line_in("small_tensors.cc", mark)
    return one(
        site
        for site in run.report["sites"]
        if any(f"{frame['file']}:{frame['line']}" == line for frame in site["frames"])
    )


@pytest.mark.arm
@pytest.mark.parametrize(
    ("case", "status", "live"),
    [("killed", 128 + SIGKILL, 5), ("freed_elsewhere", 0, 0), ("freed_in_a_child", 0, 0)],
)
def test_each_line_has_its_own_counts(build, case, status, live):
    run = profile(program(build, "small_tensors"), case, status=status)
    assert run.totals["peak_bytes"] == MIB
    for mark in ["first", "second"]:
        site = site_at(run, mark)
        assert (site["allocations"], site["frees"]) == (ROUNDS, ROUNDS - live)
        assert (site["live_bytes"], site["shape"]) == (100 * live, [100])


@pytest.mark.arm
def test_a_leak_below_the_peak_is_found(build):
    run = profile(program(build, "small_tensors"), "leaks_below_the_peak", status=128 + SIGKILL)
    leak = one(run.report["findings"])
    assert (leak["kind"], leak["bytes"]) == ("leak", 40 * 4096)
    assert run.report["sites"][leak["site"]] == site_at(run, "leak")


def test_a_phase_that_begins_while_the_process_waits_has_its_tensors(build):
    env = {"LD_PRELOAD": SHIM, "TVMEM_OUT": "run.ledger"}
    with start(program(build, "small_tensors"), "waits", env=env) as process:
        tvmem("mark", process.stdout.readline().strip(), "idle")
        process.kill()
    report = read("run.ledger")
    share = one(
        phase for site in report["sites"] for phase in site["phases"] if phase["phase"] == "idle"
    )
    assert (share["bytes_at_peak"], share["blocks_at_peak"]) == (HELD, 15)
    assert report["phases"][-1]["peak_bytes"] == HELD


def test_the_peak_of_several_processes_is_exact(build):
    command = [program(build, "small_tensors"), "workers_wait"]
    with start(TVMEM, "run", "-o", "run.ledger", "--", *command) as wrapper:
        for _ in range(3):
            wrapper.stdout.readline()
        wrapper.communicate()
    tvmem("check", "--max-peak", 3 * HELD - 1, "run.ledger", status=1)
    tvmem("check", "--max-peak", 3 * HELD, "run.ledger")


def test_tensors_that_pile_up_without_kernels_do_not_pass(build):
    profile(program(build, "small_tensors"), "freed_elsewhere")
    assert "no calls counted" in tvmem("check", "--no-leaks", "run.ledger", status=2).stderr
