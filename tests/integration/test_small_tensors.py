"""Small tensors that bypass the lock are counted as any others."""

from signal import SIGKILL

import pytest

from harm import line_in, program
from ledger_file import SITE
from support import KIB, MIB, SHIM, TVMEM, ledgers, one, profile, read, start, tvmem

ROUNDS = 10000
FULL_TAB = 15 * 16 * KIB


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
def test_a_leak_is_not_hidden_on_a_tab(build):
    run = profile(program(build, "small_tensors"), "leaks_below_the_peak", status=128 + SIGKILL)
    leak = one(run.report["findings"])
    assert (leak["kind"], leak["bytes"]) == ("leak", 40 * 4096)
    assert run.report["sites"][leak["site"]] == site_at(run, "leak")


def bytes_on_tabs(report):
    ledger = report.ledger
    return sum(ledger.u64(ledger.counters(site) + ledger.QUICK_LIVE) for site in ledger.items(SITE))


def test_a_phase_that_begins_with_an_open_tab_has_its_tensors(build):
    env = {"LD_PRELOAD": SHIM, "TVMEM_OUT": "run.ledger"}
    with start(program(build, "small_tensors"), "waits", env=env) as process:
        tvmem("mark", process.stdout.readline().strip(), "idle")
        process.kill()
    report = read("run.ledger")
    assert bytes_on_tabs(report) == FULL_TAB
    share = one(
        phase for site in report["sites"] for phase in site["phases"] if phase["phase"] == "idle"
    )
    assert (share["bytes_at_peak"], share["blocks_at_peak"]) == (FULL_TAB, 15)
    assert report["phases"][-1]["peak_bytes"] == FULL_TAB


def test_tabs_of_several_processes_do_not_slip_through_a_gate(build):
    command = [program(build, "small_tensors"), "workers_wait"]
    with start(TVMEM, "run", "-o", "run.ledger", "--", *command) as wrapper:
        for _ in range(3):
            wrapper.stdout.readline()
        wrapper.communicate()
    ledger = ledgers()[0]
    done = tvmem("check", "--max-peak", 3 * FULL_TAB - 1, ledger, status=None)
    assert (done.returncode, "small tensors" in done.stderr) in [(1, False), (2, True)], done
    tvmem("check", "--max-peak", 3 * FULL_TAB, ledger)
    tvmem("check", "--baseline", ledger, ledger)


def test_a_pass_without_kernels_says_what_it_cannot_see(build):
    profile(program(build, "small_tensors"), "freed_elsewhere")
    assert "not counted: growth below" in tvmem("check", "--no-leaks", "run.ledger").stdout
