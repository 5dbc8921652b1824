"""Python lines, on each version of CPython that this machine has."""

import pytest

from support import WORKLOADS, ledgers, line_of, one, profile, read, tvmem
from support.pythons import SCRIPT, VERSIONS, find_python


def python_frames(site):
    return [
        (frame["function"], frame["line"])
        for frame in site["frames"]
        if frame["file"] == str(SCRIPT)
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_show_python_lines(bridge, version):
    run = profile(find_python(version), SCRIPT, bridge)
    expected = {
        1001: [("leaf", "leaf"), ("<module>", "with")],
        1002: [("leaf", "leaf"), ("<module>", "without")],
        1004: [("__init__", "init"), ("<module>", "loop")],
        1005: [("推論", "unicode"), ("<module>", "loop")],
        1006: [("leaf", "leaf"), ("in_thread", "thread")],
    }
    for size, frames in expected.items():
        site = run.site(largest_bytes=size)
        assert python_frames(site) == [
            (function, line_of(SCRIPT, mark)) for function, mark in frames
        ]
        assert not any("PyEval" in (frame["function"] or "") for frame in site["frames"])
    assert python_frames(run.site(largest_bytes=1003))[0] == (
        "generator",
        line_of(SCRIPT, "generator"),
    )
    for line in range(1, 41):
        assert run.site(largest_bytes=2000 + line)["python_line"] == f"<made>:{line * 9 + 1}"
    assert run.report["warnings"] == []


@pytest.mark.parametrize("version", VERSIONS)
def test_threads_have_pythons_names(bridge, version):
    profile(find_python(version), WORKLOADS / "python_threads.py", bridge)
    names = {
        site["largest_bytes"]: one(site["threads"])["name"].rpartition(" ")[0]
        for ledger in ledgers()
        for site in read(ledger)["sites"]
    }
    kernels_name = names.pop(1010)
    assert kernels_name.startswith("python")
    assert names == {
        1001: "MainThread",
        1002: "loader",
        1003: "推論 é",
        1004: "with a dict",
        1005: "crowded",
        1006: "odd keys",
        1007: "pool_0",
        1008: "x" * 60,
        1009: "forker",
        1011: "spoiled" if version >= "3.14" else kernels_name,  # from 3.14 the kernel is told
        1012: kernels_name,
    }


def test_an_unknown_version_gets_native_frames_and_a_warning(bridge):
    run = profile(find_python("3.9"), SCRIPT, bridge)
    assert "Python 3.9" in one(run.report["warnings"])
    assert "Python 3.9" in run.stderr
    frames = [frame for site in run.report["sites"] for frame in site["frames"]]
    assert not any(frame.get("python") for frame in frames)
    assert any("PyEval" in (frame["function"] or "") for frame in frames)


@pytest.mark.parametrize("version", VERSIONS)
def test_python_may_exit_while_daemon_threads_allocate(bridge, version):
    program = f"""
import ctypes, threading
allocate = ctypes.CDLL({str(bridge)!r}).allocate
def serve(depth, busy, count=0):
    while not depth:
        allocate(100)
        if (count := count + 1) == 1000:
            busy.set()
    serve(depth - 1, busy)
events = [threading.Event() for _ in range(3)]
for busy in events:
    threading.Thread(target=serve, args=[40, busy], daemon=True).start()
for busy in events:
    busy.wait()
"""
    for _ in range(4):
        tvmem(
            "run", "-o", "run.ledger", "--report", "none", "--", find_python(version), "-c", program
        )
    assert "<string>:6" in [site["python_line"] for site in read("run.ledger")["sites"]]


def test_stacks_can_be_limited_or_off(case):
    assert all(
        site["frames"] == []
        for site in case("what_is_my_peak", flags=["--stacks", "0"]).report["sites"]
    )
    short = case("what_is_my_peak", flags=["--stacks", "1"])
    assert all(
        sum(bool(f.get("python")) for f in site["frames"]) == 1 for site in short.report["sites"]
    )
    assert len(short.sites(operator="layer")) == 2
