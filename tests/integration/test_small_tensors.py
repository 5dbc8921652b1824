"""Small tensors that bypass the lock are counted as any others."""

from signal import SIGKILL

import pytest

from harm import line_in, program
from support import MIB, one, profile

ROUNDS = 10000

pytestmark = pytest.mark.arm


def site_at(run, mark):
    line = line_in("small_tensors.cc", mark)
    return one(
        site
        for site in run.report["sites"]
        if any(f"{frame['file']}:{frame['line']}" == line for frame in site["frames"])
    )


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


def test_a_leak_is_not_hidden_on_a_tab(build):
    run = profile(program(build, "small_tensors"), "leaks_below_the_peak", status=128 + SIGKILL)
    leak = one(run.report["findings"])
    assert (leak["kind"], leak["bytes"]) == ("leak", 40 * 4096)
    assert run.report["sites"][leak["site"]] == site_at(run, "leak")
