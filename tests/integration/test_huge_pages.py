"""Weights get huge pages, and nothing else does. The kernel is the judge."""

import mmap
import sys
from pathlib import Path

import pytest

from support import MIB, WORKLOADS, profile

MADV_COLLAPSE = 25


@pytest.fixture
def gained(libraries):
    try:
        setting = Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
        with mmap.mmap(-1, 4 * MIB, mmap.MAP_PRIVATE) as pages:
            pages.write(bytes(4 * MIB))
            pages.madvise(MADV_COLLAPSE)
    except OSError:
        pytest.skip("this kernel cannot collapse pages")
    if "[madvise]" not in setting:
        pytest.skip("huge pages are not given on request alone here")

    def run(case, **env):
        done = profile(sys.executable, WORKLOADS / "weights.py", libraries, case, env=env)
        return [int(word) for word in done.stdout.split()]

    return run


def test_weights_get_them_and_keep_their_size(gained):
    huge, rss = gained("full")
    assert huge >= 30 * MIB and rss < 2 * MIB


@pytest.mark.parametrize(
    ("case", "env"), [("sparse", {}), ("shared", {}), ("full", {"TVMEM_HUGE_PAGES": "off"})]
)
def test_none_where_they_would_cost_memory_or_are_not_wanted(gained, case, env):
    huge, rss = gained(case, **env)
    assert huge == 0 and rss < 2 * MIB
