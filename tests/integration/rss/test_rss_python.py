"""The peak RSS of Python programs is explained. Sizes are the workloads' own arithmetic."""

import signal

import pytest

from support import HOST_SHIM, MIB, PAIRS, execute, ledgers, preloaded, profile, read
from support.rss import (
    FILES,
    OTHER_MALLOCS,
    about,
    assert_explained,
    part_bytes,
    python_place,
    whole_process,
)

WEIGHTS = 96 * MIB


def explained(*case, **options):
    run = profile(*whole_process(*case), **options)
    assert_explained(run.report, run.stdout)
    return run.report


def host_bytes(report, mark):
    """By the parts, which must agree with the host's sites."""
    line = python_place(mark)
    sites = [
        site
        for site in report["host_sites"]
        if site["python_line"] == line and site["kind"] in ["block", "mapping"]
    ]
    assert all(site["frames"] and not site["sampled"] for site in sites)
    in_parts = part_bytes(report, "host", python_line=line)
    assert sum(site["bytes_at_rss_peak"] for site in sites) == about(in_parts)
    return in_parts


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_numpy_weights_beside_their_tensors(pair):
    report = explained("arrays", flags=["--allocator", pair[0], "--workspace", pair[1]])
    assert host_bytes(report, "arrays") == about(WEIGHTS)
    assert part_bytes(report, "tvm") == about(WEIGHTS)
    assert report["totals"]["peak_bytes"] == pytest.approx(WEIGHTS, abs=MIB)


def test_arrays_that_were_read_before_tvm_was_imported():
    assert host_bytes(explained("kept_arrays"), "kept_arrays") == about(WEIGHTS)


def test_dlpack_weights():
    report = explained("dlpack")
    assert host_bytes(report, "dlpack") == about(WEIGHTS)
    assert report["totals"]["peak_bytes"] < MIB
    assert report["advice"] == []


def test_a_mapped_file():
    report = explained("mapped_file")
    wanted = {"name": str(FILES / "weights.raw"), "python_line": python_place("mapped_file")}
    assert part_bytes(report, "file", reclaimable=True, **wanted) == about(WEIGHTS)


@pytest.mark.parametrize("malloc", ["", *OTHER_MALLOCS])
def test_copies_inside_tvms_loader(malloc):
    report = explained("blob", env={"LD_PRELOAD": malloc})
    assert host_bytes(report, "blob") == about(3 * WEIGHTS)
    assert report["rss_peak"]["python_line"] == python_place("blob")


def test_constants_in_a_library():
    report = explained("embedded")
    assert host_bytes(report, "load_module") == about(2 * WEIGHTS)
    assert part_bytes(report, "file", name=str(FILES / "embedded.so")) == about(WEIGHTS)


def test_pages_that_were_only_read_are_not_resident():
    report = explained("data_set")
    assert host_bytes(report, "written") == about(64 * MIB)
    assert part_bytes(report, "host", python_line=python_place("only_read")) < MIB
    assert report["advice"] == []


def test_tensors_freed_at_exit_still_count_as_in_use_at_the_peak():
    report = explained("blob", "cured")
    assert part_bytes(report, "tvm") == about(WEIGHTS)
    assert part_bytes(report, "tvm-idle") < MIB


def test_a_process_that_only_compiles():
    report = explained("only_compiles")
    assert part_bytes(report, "host", python_line=report["rss_peak"]["python_line"]) > 2 * WEIGHTS
    assert "compiler-loaded" not in [advice["kind"] for advice in report["advice"]]


def test_a_process_that_only_loads_tvm_ffi():
    assert host_bytes(explained("only_ffi"), "only_ffi") == about(64 * MIB)


def test_small_blocks_of_threads_are_sampled():
    report = explained("threads")
    sites = [s for s in report["host_sites"] if s["python_line"] == python_place("threads")]
    sampled = sum(site["bytes_at_rss_peak"] for site in sites if site["sampled"])
    assert sampled == pytest.approx(4 * 16000 * 2040, rel=0.1)
    assert part_bytes(report, "heap") > 4 * 16000 * 2040


@pytest.mark.parametrize("blocks", [1, 24])
@pytest.mark.parametrize("how", ["run", "bare"])
def test_a_process_that_is_killed_at_its_peak(how, blocks):
    command = whole_process("killed", blocks)
    if how == "run":
        stdout = profile(*command, status=128 + signal.SIGKILL).stdout
    else:
        env = {"LD_PRELOAD": HOST_SHIM, "TVMEM_OUT": "run.ledger"}
        stdout = execute(*command, env=env, status=-signal.SIGKILL).stdout
    report = read("run.ledger")
    assert_explained(report, stdout)
    assert host_bytes(report, "killed") == about(192 * MIB)
    assert report["rss_peak"]["python_line"] == python_place("killed")
    assert report["rss_peak"]["estimated_bytes"] >= 0.9 * 192 * MIB / blocks


def test_the_plain_library_gives_the_parts_that_need_no_interposing():
    done = preloaded(*whole_process("embedded"), env={"TVMEM_OUT": "run.ledger"})
    report = read("run.ledger")
    assert_explained(report, done.stdout, most_unknown=0.15)
    assert 0.8 * WEIGHTS <= part_bytes(report, "tvm") <= WEIGHTS  # it sees no free to look before
    assert part_bytes(report, "file", name=str(FILES / "embedded.so")) == about(WEIGHTS)
    assert part_bytes(report, "heap") >= 2 * WEIGHTS
    assert (report["host_sites"], part_bytes(report, "host")) == ([], 0)


def test_python_without_tvm_prints_and_writes_nothing():
    script = "import numpy, os; a = numpy.ones(1 << 24); os.fork() and os.wait(); a += 1"
    python = whole_process()[0]
    done = execute(python, "-c", script, env={"LD_PRELOAD": HOST_SHIM})
    assert (done.stdout, done.stderr, ledgers()) == ("", "", [])
