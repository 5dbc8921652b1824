"""What asks for huge pages. The kernel is the judge."""

import sys
from pathlib import Path

import pytest

from support import MIB, preloaded

SCRIPT = """
import re, tvm
def asked():
    smaps = open("/proc/self/smaps").read()
    mappings = re.findall(r"\\nSize: +(\\d+).*?VmFlags:(.*?)\\n", smaps, re.S)
    return sum(int(size) << 10 for size, flags in mappings if "hg" in flags.split())
before = asked()
small = [tvm.runtime.empty((4,), "float32") for _ in range(50_000)]
large = tvm.runtime.empty((64 << 20,), "uint8")
print(asked() - before)
"""


@pytest.mark.parametrize(("setting", "asked"), [("", 0), ("off", 0), ("on", 64 * MIB)])
def test_large_ranges_ask_for_them_only_when_told_to(setting, asked):
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("this kernel has no transparent huge pages")
    done = preloaded(sys.executable, "-c", SCRIPT, env={"TVMEM_HUGE_PAGES": setting})
    assert int(done.stdout) == asked
