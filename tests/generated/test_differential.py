"""Generated programs must do the same with the library as without it.

TVMEM_TEST_PROGRAMS and TVMEM_TEST_PEAKS choose the seeds, as N or FIRST-LAST. A program that fails
is kept under build/differential, with both sides' output and a script that runs each side again.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from generated.differential.comparison import Comparison
from generated.differential.programs import generate, generate_for_memory
from generated.differential.sides import HERE
from support import execute
from support.building import BUILT, WITH_RUNTIME, making

KEPT = BUILT.parent / "differential"


@pytest.fixture(scope="session")
def parts(build):
    """The folder with everything that the programs load."""
    folder = BUILT / "differential"
    build("differential/interpreter", HERE / "interpreter.cc", *WITH_RUNTIME)
    build("differential/small.so", "plugin.c")
    build("differential/large.so", "plugin.c", "-DFRAME=4096")
    with making(folder / "unloaded.so", HERE / "export_kernels.py") as stale:
        if stale:
            execute(sys.executable, HERE / "export_kernels.py", folder / "kernels.so")
            shutil.copy(folder / "kernels.so", folder / "unloaded.so")
    return folder


@pytest.fixture
def compare(parts, capsys):
    def run(generator, choice, shim):
        first, _, last = choice.rpartition("-")
        seeds = range(int(first or 1), int(last) + 1)
        assert seeds, f"{choice} names no seed"
        kept = KEPT / generator.__name__ / ("shim" if shim else "stock")
        comparison = Comparison(Path.cwd(), kept, parts, shim)
        failures = comparison.run(list(map(generator, seeds)))
        count = f"{len(failures)} of {len(seeds)} programs differ"
        with capsys.disabled():
            for text in comparison.explained:
                print(f"\nglibc's layout explains {text}", end="")
        if failures:
            pytest.fail("\n".join([*failures.values(), count]), pytrace=False)
        with capsys.disabled():
            print(f" {count} ", end="")

    return run


def test_programs_do_the_same_with_the_shim(compare, either_library):
    compare(generate, os.environ.get("TVMEM_TEST_PROGRAMS", "100"), shim=True)


def test_the_peak_rss_is_near_stock_in_both_uses(compare):
    compare(generate_for_memory, os.environ.get("TVMEM_TEST_PEAKS", "12"), shim=True)


def test_programs_do_the_same_twice_on_stock(compare):
    compare(generate, os.environ.get("TVMEM_TEST_STOCK_PROGRAMS", "15"), shim=False)
