"""With no setting changed, a preloaded program does what it does on stock TVM, and is no larger."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import (
    MIB,
    SAMPLES,
    SHIM,
    TVMEM,
    Library,
    assert_adds_up,
    execute,
    ledgers,
    preloaded,
    read,
    start,
    tvmem,
)
from support.harm import HANG_SECONDS, program

QUIET = {"TVMEM_OUT": "run.ledger", "TVMEM_REPORT": "none"}


@pytest.fixture(scope="module")
def defaults(build):
    return program(build, "defaults")


@pytest.mark.parametrize("allocator", ["jemalloc", "split", "tvm"])
@pytest.mark.parametrize(
    "case",
    [
        "peak_converting",
        "peak_planned",
        "peak_planned_unevenly",
        "peak_alternating tensor",
        "peak_alternating naive",
    ],
)
def test_the_peak_is_near_stock(defaults, case, allocator):
    stock = int(execute(defaults, *case.split()).stdout)
    ours = preloaded(defaults, *case.split(), env=QUIET | {"TVMEM_ALLOCATOR": allocator})
    assert int(ours.stdout) <= stock * 1.03 + 8 * MIB


@pytest.mark.parametrize("allocator", ["jemalloc", "split", "naive", "tvm"])
@pytest.mark.parametrize(
    "case", ["accumulates", "protects", "new_sizes_of_storage", "keeps_from_children", "threads"]
)
def test_the_result_is_that_of_stock(defaults, case, allocator):
    ours = preloaded(defaults, case, env=QUIET | {"TVMEM_ALLOCATOR": allocator})
    assert ours.stdout == execute(defaults, case).stdout


def test_a_heap_that_is_used_again_is_not_trimmed_in_every_round(defaults):
    assert int(execute(defaults, "arrays_and_a_tensor").stdout) < 20
    assert int(preloaded(defaults, "arrays_and_a_tensor", env=QUIET).stdout) < 20


def test_programs_start_under_gvisor(defaults, need, either_library):
    sandbox = [need("runsc"), "--rootless", "--ignore-cgroups", "--network=none", "do"]
    stock = execute(*sandbox, defaults, "accumulates", status=None)
    if stock.returncode:
        pytest.skip("this machine does not let gVisor run")
    inside = [*sandbox, "env", f"LD_PRELOAD={Library.path}"]
    execute(*inside, "true")
    ours = execute(*inside, defaults, "accumulates")
    assert ours.stdout == stock.stdout and "40.0 MiB" in ours.stderr


@pytest.mark.parametrize("how", ["fork", "exec"])
def test_only_the_eldest_recorded_process_prints_its_report(defaults, how):
    ours = preloaded("sh", "-c", '"$@"; true', "sh", defaults, "captures_a_child", how)
    assert ours.stdout == execute(defaults, "captures_a_child", how).stdout
    assert ours.stderr.count("tvmem: ") == 1
    assert sorted(read(path)["totals"]["peak_bytes"] for path in ledgers()) == [100, 40 * MIB]


@pytest.mark.parametrize("how", ["_Fork", "clone"])
def test_a_child_without_fork_handlers_leaves_the_ledger_alone(
    defaults, libraries, how, either_library
):
    command = [defaults, "raw_child", how, libraries / "kernels.so"]
    done = tvmem("run", *Library.flags, "--allocator=jemalloc", "-orun.ledger", "--", *command)
    report = read("run.ledger")
    assert_adds_up(report)
    totals = report["totals"]
    assert (done.stdout, totals["kernel_calls"], totals["allocations"]) == ("0\n", 10, 1 + 10 * 3)
    assert totals["peak_bytes"] < 4 * MIB
    tvmem("check", "--max-peak", "5M", "run.ledger", status=2)  # the child had 9 MiB


@pytest.mark.parametrize(
    ("damage", "signals", "allocator"),
    [
        ("truncate", "plain", "jemalloc"),
        ("truncate", "handles", "tvm"),
        ("truncate", "blocks", "jemalloc"),
        ("garbage", "plain", "jemalloc"),
        ("garbage", "plain", "tvm"),
        (SAMPLES / "v2-phases.ledger", "plain", "jemalloc"),
    ],
    ids=lambda value: Path(value).name,
)
def test_the_program_outlives_its_ledger(defaults, damage, signals, allocator, either_library):
    env = {"TVMEM_OUT": "run.ledger", "TVMEM_ALLOCATOR": allocator, "TVMEM_LIMIT": "100M"}
    done = preloaded(defaults, "damages_ledger", damage, signals, env=env)
    assert done.stdout == "0\n"
    assert done.stderr.count("\n") == 1 and "truncated or overwritten" in done.stderr
    tvmem("check", "--max-peak", "1G", "run.ledger", status=2)


@pytest.mark.parametrize("how", [[TVMEM, "run", "--"], ["env", f"LD_PRELOAD={SHIM}"]])
def test_an_older_copy_of_the_ledger_does_not_pass_a_gate(how):
    script = """
import shutil, tvm
tvm.runtime.empty((1,))
shutil.copy("run.ledger", "copy")
tvm.runtime.empty((1 << 24,))
shutil.copy("copy", "run.ledger")
tvm.runtime.empty((1,))
"""
    python = [sys.executable, "-X", "faulthandler", "-c", script]
    execute(*how, *python, env=QUIET | {"TVM_USE_RUNTIME_LIB": 1})
    assert read("run.ledger.incomplete")["totals"]["allocations"] == 1
    tvmem("check", "--max-peak", "1M", "run.ledger", status=2)


@pytest.mark.parametrize("end", ["fault", "sent"])
def test_sigbus_is_still_the_programs_own(defaults, end):
    stock = execute(defaults, "uses_sigbus", end, status=-signal.SIGBUS)
    assert preloaded(defaults, "uses_sigbus", end, status=-signal.SIGBUS).stdout == stock.stdout
    assert stock.stdout.count("\n") == 9


def test_run_observes_and_a_preload_routes(defaults):
    for name, command, env, named in [
        ("tvm", [TVMEM, "run", "--"], {}, "allocator tvm"),
        ("tvm", [TVMEM, "run", "--"], {"TVMEM_ALLOCATOR": " "}, "allocator tvm"),
        (
            "split",
            [TVMEM, "run", "--"],
            {"TVMEM_ALLOCATOR": "split"},
            "allocator split, workspace bump",
        ),
        ("tvm", [TVMEM, "run", "--workspace=bump", "--"], {}, "allocator tvm, workspace bump"),
        ("jemalloc", [], {"LD_PRELOAD": SHIM}, "allocator jemalloc, workspace bump"),
    ]:
        done = execute(*command, defaults, "threads", env={"TVMEM_OUT": "run.ledger"} | env)
        assert done.stderr.strip().splitlines()[0] == f"tvmem: {defaults} ({named})"
        assert (read("run.ledger")["scopes"][0]["arena"] is None) == (name == "tvm")
        conditions = ["--max-peak=1M", "--max-held=1G", "--max-rss=1G", "--no-leaks"]
        lines = tvmem("check", *conditions, "run.ledger", status=1).stdout.splitlines()
        verdicts = [line for line in lines if line.startswith(("ok", "FAILED"))]
        assert len(verdicts) == 4 and all(line.endswith(f"({named})") for line in verdicts)
        os.rename("run.ledger", name)
    assert (
        "baseline ran with allocator jemalloc"
        in tvmem("check", "--baseline=jemalloc", "tvm").stdout
    )
    assert "--allocator jemalloc" in tvmem("run", "--idle=1G", "--", "true").stderr


def test_arguments_stay_out_of_all_that_is_written(defaults):
    command = [defaults, "threads", "--token=s3cret"]
    written = [tvmem("run", "-o", "run.ledger", "--", *command).stderr]
    written += [tvmem("report", "--format", kind, "run.ledger").stdout for kind in ["json", "html"]]
    written += [tvmem("ab", "--runs=1", "--warmup=0", "--format=json", "--", *command).stdout]
    written += [Path("run.ledger").read_text("latin-1")]
    assert not [text for text in written if "s3cret" in text]
    assert json.loads(written[1])["command"] == str(defaults)
    tvmem("run", "--command", "full", "-o", "run.ledger", "--", *command)
    assert read("run.ledger")["command"] == " ".join(map(str, command))


@pytest.mark.parametrize("which", ["output", "both", "errors", "another", "input"])
def test_run_keeps_no_pipe_open(which):
    """The program goes on only once the test has seen the pipe close."""
    ours, theirs = os.pipe()
    proceed, go = os.pipe()
    closing, streams = {
        "output": (">&-", {"stdout": theirs}),
        "both": (">/dev/null 2>&1", {"stdout": theirs, "stderr": theirs}),
        "errors": ("2>&-", {"stderr": theirs}),
        "another": (f"{theirs}>&-", {"pass_fds": [theirs, proceed]}),
        "input": ("<&-", {"stdin": ours}),
    }[which]
    script = f"exec {closing}; read -u {proceed}"
    with start(
        TVMEM, "run", "--", "bash", "-c", script, **{"pass_fds": [proceed]} | streams
    ) as run:
        closed, kept = (ours, theirs) if which == "input" else (theirs, ours)
        os.close(closed)
        waiting = select.poll()
        waiting.register(kept, 0)
        events = waiting.poll(HANG_SECONDS * 1000)
        os.write(go, b"\n")
    assert events and run.returncode == 0
    for fd in [kept, proceed, go]:
        os.close(fd)


def test_the_report_still_reaches_a_pipe_that_the_program_gave_up(defaults):
    inner = """
        exec >/dev/null 2>&1
        until [ /proc/$PPID/fd/2 -ef /dev/null ]; do sleep 0.01; done
        exec "$@"
    """
    command = [TVMEM, "run", "--", "bash", "-c", inner, "bash", defaults, "threads"]
    done = execute(
        "sh", "-c", '"$@"; true', "sh", *command, stderr=subprocess.STDOUT, timeout=HANG_SECONDS
    )
    assert "40.0 MiB" in done.stdout


def test_a_signal_to_the_parent_goes_up():
    parent = 'trap "echo up" USR1; "$@"; echo $?'
    for script in [
        "kill -USR1 $PPID; sleep 0.3",
        "(kill -USR1 $PPID; sleep 0.3); true",
        *["kill -USR1 $PPID"] * 20,
    ]:
        done = execute("sh", "-c", parent, "sh", TVMEM, "run", "--", "sh", "-c", script)
        assert done.stdout == "up\n0\n"
