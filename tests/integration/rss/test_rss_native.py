"""The peak RSS of C++ programs is explained, and recording it does them no harm."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import HOST_SHIM, MIB, SHIM, execute, profile, read
from support.harm import HANG_SECONDS, line_in, program
from support.rss import OTHER_MALLOCS, about, assert_explained, part_bytes


@pytest.fixture(scope="module")
def host_memory(build):
    return program(build, "host_memory")


@pytest.fixture
def explained(host_memory):
    def run(*case, **options):
        done = profile("timeout", "--signal=KILL", 3 * HANG_SECONDS, host_memory, *case, **options)
        assert_explained(done.report, done.stdout)
        return done.report

    return run


def bytes_from(report, mark, kind):
    line = line_in("host_memory.cc", mark)
    return sum(
        site["bytes_at_rss_peak"]
        for site in report["host_sites"]
        if site["kind"] == kind
        and any(f"{frame['file']}:{frame['line']}" == line for frame in site["frames"])
    )


def test_a_program_that_is_nearly_all_libraries(explained):
    report = explained("tiny")
    assert part_bytes(report, "file") > report["rss_peak"]["bytes"] / 2
    assert report["advice"] == []


@pytest.mark.parametrize("malloc", ["", *OTHER_MALLOCS])
def test_a_vector_beside_its_tensor(explained, malloc):
    report = explained("staged", env={"LD_PRELOAD": malloc})
    assert bytes_from(report, "staged", "block") == about(64 * MIB)
    assert part_bytes(report, "tvm") == about(64 * MIB)
    assert [advice["kind"] for advice in report["advice"]] == ["load-spike"]


def test_every_call_that_takes_memory(explained):
    report = explained("every_call")
    for size in range(1, 12):
        kind = "block" if size < 10 else "mapping"
        assert bytes_from(report, f"call {size}", kind) == about(size * MIB), size
    assert sum(site["live_bytes"] for site in report["host_sites"] if site["kind"] == "block") < MIB


def test_a_mapping_with_holes(explained):
    assert bytes_from(explained("cut_mapping"), "cut_mapping", "mapping") == about(40 * MIB)


def test_shared_memory_is_not_called_reclaimable(explained):
    report = explained("shared_mapping")
    assert bytes_from(report, "shared_mapping", "file") == about(48 * MIB)
    assert part_bytes(report, "shared", reclaimable=False) >= 48 * MIB


def test_static_data_is_the_programs_file(explained, host_memory):
    report = explained("static_data")
    assert part_bytes(report, "file", name=str(host_memory), reclaimable=False) == about(48 * MIB)


def test_the_stacks_of_threads(explained):
    assert part_bytes(explained("deep_stacks"), "stack") == about(8 * 4 * MIB)


def test_stacks_with_no_guard_below_them(explained):
    with ThreadPoolExecutor(1) as pool:
        mappings = pool.submit(Path("/proc/self/smaps").read_text).result()
    if not re.search(r"^VmFlags:.* nh", mappings, re.MULTILINE):
        pytest.skip("this kernel does not mark the stacks of threads")
    assert part_bytes(explained("deep_stacks", "unguarded"), "stack") == about(8 * 4 * MIB)


def test_small_blocks_are_in_the_heap_and_sampled(explained):
    report = explained("small_blocks")
    assert part_bytes(report, "heap") == pytest.approx(65 * MIB, rel=0.03)
    assert bytes_from(report, "small_blocks", "sampled") == pytest.approx(64 * MIB, rel=0.1)


def test_one_brief_spike_among_many_blocks(explained):
    report = explained("brief_spike")
    assert bytes_from(report, "brief_spike", "block") == about(64 * MIB)
    assert max(point["rss_bytes"] for point in report["timeline"]) == about(
        report["rss_peak"]["bytes"]
    )


def test_a_program_that_is_killed_after_it_filled_a_block(host_memory):
    run = profile(host_memory, "killed", status=128 + signal.SIGKILL)
    assert_explained(run.report, run.stdout)
    assert bytes_from(run.report, "killed", "block") == about(96 * MIB)


def test_refused_calls_keep_their_errors_and_their_blocks(explained):
    assert bytes_from(explained("refusals"), "refusals", "block") == about(32 * MIB)


@pytest.mark.parametrize("malloc", ["", *OTHER_MALLOCS])
def test_threads_forks_and_a_handler_that_maps(explained, malloc):
    explained("contended", env={"LD_PRELOAD": malloc})


def test_a_handler_may_unmap_and_exit_while_malloc_is_locked(host_memory):
    profile(host_memory, "crash_handler", status=7)


def test_a_child_of_a_raw_fork_is_left_alone(host_memory):
    assert profile(host_memory, "raw_forks").report["warnings"] == []


@pytest.mark.parametrize("order", [1, -1])
def test_both_libraries_preloaded_at_once(host_memory, order):
    preload = " ".join(map(str, [SHIM, HOST_SHIM][::order]))
    execute(host_memory, "staged", env={"LD_PRELOAD": preload, "TVMEM_OUT": "run.ledger"})
    report = read("run.ledger")
    assert report["totals"]["peak_bytes"] == 64 * MIB
    assert bool(report["host_sites"]) == (order == -1)
