"""What runs only under `scripts/test --arm`, beside the tests that are marked `arm`."""

import contextlib
import json
from pathlib import Path

import pytest

from support import (
    KIB,
    MIB,
    STORAGE,
    WORKLOADS,
    WORKSPACE,
    arm,
    assert_adds_up,
    execute,
    ledgers,
    one,
    profile,
    python_line,
    read,
    start,
    tvmem,
)
from support.harm import functions, line_in
from wheel_paths import ARM, PACKAGES

pytestmark = pytest.mark.arm


@pytest.fixture(scope="module")
def batch(libraries, tmp_path_factory):
    """Arm's Python on the aarch64 wheel: its run, stock's output, and its children's reports."""
    command = [arm.EMULATE, ARM / "root/usr/bin/python3", WORKLOADS / "batch.py", libraries]
    env = {"PYTHONPATH": PACKAGES}
    stock = start(*command, env=env, cwd=tmp_path_factory.mktemp("stock"))
    with stock, contextlib.chdir(tmp_path_factory.mktemp("batch")):
        run = profile(*command, env=env, timeout=900)
        children = [report for report in map(read, ledgers()) if report["pid"] != run.report["pid"]]
        return run, stock.communicate()[0], children


def test_outputs_and_errors_are_those_of_stock(batch):
    run, stock, _ = batch
    assert run.stdout == stock
    assert stock.startswith("aarch64\n") and stock.endswith(" True\n")
    assert "bad_alloc" in stock and "KeyError" in stock and "no error" not in stock


def test_operators_and_python_lines(batch):
    run = batch[0]
    assert run.site(operator="takes_8m")["python_line"] == python_line("call")
    assert len(run.site(operator="four_tasks")["threads"]) == 2
    output = run.site(scope=STORAGE, largest_bytes=MIB)
    assert (output["operator"], output["python_line"]) == ("add", python_line("double"))
    assert (output["dtype"], output["shape"]) == ("float32", [256 * KIB])
    # Twice from the exported library, and once from the JIT.
    scratch = run.sites(scope=WORKSPACE, operator="takes_3m")
    assert [site["largest_bytes"] for site in scratch] == [3 * MIB] * 3


def test_forked_workers(batch):
    children = batch[2]
    assert [child["totals"]["inherited_bytes"] for child in children] == [8 * MIB] * 2
    for child in children:
        assert_adds_up(child)
        assert child["totals"]["peak_bytes"] == 10 * MIB


def test_the_hosts_memory_is_recorded(batch):
    line = line_in("batch.py", "host")
    sites = [site for site in batch[0].report["host_sites"] if site["python_line"] == line]
    largest = max(sites, key=lambda site: site["bytes_at_rss_peak"])
    assert largest["bytes_at_rss_peak"] == pytest.approx(48 * MIB, rel=0.02)


def test_the_tool_for_arm_reads_a_ledger_as_this_one_does(linked, libraries):
    run = profile(linked, "counts", libraries)
    done = execute(arm.EMULATE, arm.BUILD / "tvmem", "report", "--format", "json", "run.ledger")
    assert json.loads(done.stdout) == run.report


def test_a_sysroot_names_the_boards_own_libraries(conditions):
    """Without the folders that scripts/emulate adds, libc has the path that it has on a board."""
    program = conditions.with_suffix("")
    preload = f"LD_PRELOAD={arm.BUILD / 'libtvmem.so'}"
    emulator = ["qemu-aarch64", "-L", ARM / "root", "-E", preload]
    execute(*emulator, program, "plain", env={"TVMEM_OUT": "board.ledger"})
    libc = Path("/lib/aarch64-linux-gnu/libc.so.6")
    assert f"frames in {libc} have no names" in one(read("board.ledger")["warnings"])
    shown = tvmem("report", "--sysroot", ARM / "root", "--format", "json", "board.ledger")
    report = json.loads(shown.stdout)
    assert report["warnings"] == []
    assert all("__libc_start_main" in functions(site) for site in report["sites"])
