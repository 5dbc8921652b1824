"""What gets huge pages, and what does not. The kernel is the judge."""

import mmap
import sys
from pathlib import Path

import pytest

from support import MIB, WORKLOADS, profile

MADV_COLLAPSE = 25


@pytest.fixture
def on_request():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if not setting.exists() or "[madvise]" not in setting.read_text():
        pytest.skip("huge pages are not given on request alone here")


@pytest.fixture
def gained(libraries, on_request):
    try:
        with mmap.mmap(-1, 4 * MIB, mmap.MAP_PRIVATE) as pages:
            pages.write(bytes(4 * MIB))
            pages.madvise(MADV_COLLAPSE)
    except OSError:
        pytest.skip("this kernel cannot collapse pages")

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


@pytest.mark.parametrize("setting", ["on", "off"])
def test_the_table_of_many_blocks_asks_for_them_unless_they_are_off(on_request, setting):
    script = """
import re, tvm
def asked():
    smaps = open("/proc/self/smaps").read()
    mappings = re.findall(r"\\nSize: +(\\d+).*?VmFlags:(.*?)\\n", smaps, re.S)
    return sum(int(size) << 10 for size, flags in mappings if "hg" in flags.split())
before = asked()
kept = [tvm.runtime.empty((4,), "float32") for _ in range(50_000)]
print(asked() - before)
"""
    done = profile(sys.executable, "-c", script, env={"TVMEM_HUGE_PAGES": setting})
    assert int(done.stdout) >= 2 * MIB if setting == "on" else int(done.stdout) == 0
