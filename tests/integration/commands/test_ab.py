"""`tvmem ab`. No test here depends on which variant is faster."""

import json
import math
import os
import re
import signal
import statistics
import sys
from pathlib import Path

import pytest

from support import MIB, TVMEM, WORKLOADS, execute, one, python_case, tvmem

ONCE = ["--runs", "1", "--warmup", "0"]
INTERPRETERS = 30  # MiB, at most, for Python and what its forks copy of it


def ab(*arguments, **options):
    return json.loads(tvmem("ab", "--format", "json", *arguments, **options).stdout)


def test_the_default_takes_less_memory_than_stock(libraries):
    result = ab(
        "--runs",
        "3",
        "--warmup",
        "0",
        "--check-output",
        "--",
        *python_case(libraries, "dynamic_shapes"),
    )
    stock, default = result["variants"]
    assert (stock["name"], default["name"], result["verdict"]["smallest"]) == (
        "stock",
        "default",
        "default",
    )
    assert default["peak_rss_bytes"]["ratio"] < 0.8
    assert default["page_faults"]["median"] > 0 and default["cpu_seconds"]["median"] > 0
    assert stock["held_over_in_use"] is None and 1 <= default["held_over_in_use"]["median"] < 3


def assert_about(measure, size):
    assert size <= measure["median"] / MIB <= size + INTERPRETERS


def resident(case, sizes, *flags):
    """One variant for each allocator in `sizes`."""
    arguments = [f"{name}={','.join(map(str, numbers))}" for name, numbers in sizes.items()]
    program = [sys.executable, "-S", WORKLOADS / "resident.py", case, *arguments]
    return ab(*(f"-a{name}" for name in sizes), *flags, "--", *program)


def test_rss_covers_four_workers_and_counts_shared_pages_once():
    # The last one's workers copy their shared pages while the run is far below its peak.
    sizes = {"tvm": (100, 0, 0, 0), "split": (10, 100, 0, 0), "naive": (0, 20, 20, 200)}
    variants = resident("workers", sizes, *ONCE)["variants"]
    for variant, (own, shared, rewritten, spike) in zip(variants, sizes.values(), strict=True):
        held = 4 * own + shared + 5 * rewritten
        assert_about(variant["peak_rss_bytes"], max(held, spike))
        assert_about(variant["steady_rss_bytes"], held)


def test_variants_with_one_peak_differ_in_steady_rss():
    sizes = {"tvm": (100, 80), "split": (100, 40)}
    result = resident("settle", sizes, "--runs", "3", "--warmup", "0")
    for variant, steady in zip(result["variants"], [80, 40], strict=True):
        assert_about(variant["peak_rss_bytes"], 100)
        assert_about(variant["steady_rss_bytes"], steady)
    first, second = result["variants"]
    assert second["peak_rss_bytes"]["paired"]["verdict"] == "level"
    steady = second["steady_rss_bytes"]["paired"]
    gap = first["steady_rss_bytes"]["median"] * (1 - steady["ratio"])
    assert steady["verdict"] == "lower" and gap == pytest.approx(40 * MIB, abs=MIB)
    verdict = result["verdict"]
    assert (verdict["smallest"], verdict["smallest_steady"]) == (None, "split")
    assert "no measurable difference in peak RSS" in one(verdict["comparisons"])
    assert (
        f"{1 / steady['ratio']:.2f} times less steady RSS: "
        f"ratio {steady['ratio']:.3f} ({steady['low']:.3f} to {steady['high']:.3f})"
    ) in one(verdict["comparisons"])


def test_the_peak_of_one_process_is_the_kernels():
    script = "b'x' * (64 << 20); open('log', 'a').write(open('/proc/self/status').read())"
    result = ab(*ONCE, "--", sys.executable, "-S", "-c", script)
    lines = Path("log").read_text().splitlines()
    kernels = [int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM")]
    ours = [variant["peak_rss_bytes"]["median"] for variant in result["variants"]]
    assert ours == pytest.approx(kernels, abs=MIB)


def test_the_interval_follows_from_the_rounds_and_the_number_of_variants():
    result = ab("-a", "stock", "-a", "tvm", "-a", "split", "--runs", "3", "--", "sleep", "0.01")
    baseline, *others = (variant["wall_seconds"] for variant in result["variants"])
    assert result["confidence"] == 0.995 and baseline["paired"] is None
    critical = 19.962  # for two degrees of freedom, at the half of the risk that all rounds get
    for wall in others:
        logs = [math.log(a / b) for a, b in zip(wall["values"], baseline["values"], strict=True)]
        shorter = min(statistics.mean(wall["values"]), statistics.mean(baseline["values"]))
        reach = critical * max(statistics.stdev(logs), 1e-5 / shorter) / math.sqrt(3)
        mean = statistics.mean(logs)
        found = [math.log(wall["paired"][key]) for key in ["low", "ratio", "high"]]
        assert found == pytest.approx([mean - reach, mean, mean + reach], abs=reach / 1000)
        assert wall["ratio"] == pytest.approx(wall["median"] / baseline["median"])
        assert (wall["paired"]["verdict"] == "inconclusive") == bool(wall["paired"]["runs_needed"])


@pytest.mark.parametrize(("kind", "start"), [("text", "  "), ("markdown", "  - ")])
def test_both_tables_have_steady_rss_and_intervals(kind, start):
    text = tvmem("ab", "--runs", "3", "--format", kind, "--", "true").stdout
    assert "steady RSS" in text.splitlines()[0] and "99% confidence" in text
    clause = rf"^{start}\w.*: ratio [\d.]+ \([\d.]+ to [\d.]+\)"
    assert len(re.findall(clause, text, re.MULTILINE)) >= 2


def test_two_runs_give_no_verdict():
    result = ab("--runs", "2", "--", "true")
    paired = result["variants"][1]["peak_rss_bytes"]["paired"]
    assert (paired["verdict"], paired["low"], paired["high"]) == ("inconclusive", None, None)
    assert paired["ratio"] > 0 and paired["runs_needed"] == 3
    assert "no measurable difference" not in one(result["verdict"]["comparisons"])


def test_a_run_that_cannot_be_watched_is_warned_of(need):
    # In a new pid namespace, /proc is still the old one's.
    apart = [need("unshare"), "--map-root-user", "--pid", "--fork"]
    if execute(*apart, "true", status=None).returncode:
        pytest.skip("no pid namespace can be made")
    result = json.loads(
        execute(*apart, TVMEM, "ab", "--format", "json", *ONCE, "--", "true").stdout
    )
    assert "stock, default: a run could not be watched" in result["warnings"][-1]
    for variant in result["variants"]:
        assert variant["steady_rss_bytes"] is None and variant["peak_rss_bytes"]["median"] > 0


# Each leaves a process that sleeps, and adds its pid to a file.
ORPHANS = {
    "parent_ends_at_once": "(sleep 600 & echo $! >> pids)",
    "in_mid_exec": f"({'env ' * 20} sleep 600 & echo $! >> pids)",
    "parent_is_slow_to_end": 'exec "$0" slow_exit',
    "main_thread_has_ended": 'exec "$0" main_thread_ended',
}


@pytest.mark.parametrize("kind", ORPHANS)
def test_a_process_that_outlives_the_command_is_warned_of(build, kind):
    command = ["sh", "-c", ORPHANS[kind], build("orphans", "orphans.c", "-pthread")]
    names = ["stock", "default", "tvm", "split", "naive"]
    try:
        result = ab(*ONCE, *(f"-a{name}" for name in names), "--", *command)
    finally:
        for pid in Path("pids").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
    assert f"{', '.join(names)}: a process outlived the command" in "".join(result["warnings"])


def test_each_kind_of_variant_gets_its_environment_in_turn():
    libraries = '${LD_PRELOAD:+$(echo $LD_PRELOAD | grep -o "lib[a-z_]*.so" | xargs) }'
    log = f'echo "{libraries}$TVMEM_ALLOCATOR $TVMEM_WORKSPACE $TVMEM_STACKS" >> log'
    names = ["stock", "split+pool", "tcmalloc", "naive+mimalloc", "libjemalloc"]
    done = tvmem("ab", "--runs", "1", *(f"-a{name}" for name in names), "--", "sh", "-c", log)
    lines = Path("log").read_text().splitlines()
    assert lines[:5] == [
        "tvm tvm 0",
        "libtvmem.so split pool 0",
        "libtcmalloc_minimal.so tvm tvm 0",
        "libtvmem.so libmimalloc.so naive bump 0",
        "libjemalloc.so tvm tvm 0",
    ]
    assert lines[5:] == lines[1:5] + lines[:1]
    assert "run 1/1: tcmalloc" in done.stderr and "no TVM allocation" in done.stdout


def test_a_failed_variant_is_shown_and_never_ranked():
    script = 'test $TVMEM_ALLOCATOR != split || { echo "<b>|oops" >&2; exit 3; }; sleep 0.02'
    arguments = ["-a", "split", "-a", "tvm", "-a", "naive", "--runs", "3", "--", "sh", "-c", script]
    result = ab(*arguments, status=1)
    assert result["variants"][0]["failure"] == "exit status 3: <b>|oops"
    assert result["variants"][0]["wall_seconds"] is None
    assert result["baseline"] == "tvm" and "split" not in json.dumps(result["verdict"])
    assert (
        "| split | failed: exit status 3: &lt;b&gt;\\|oops |"
        in tvmem("ab", "--format", "markdown", *arguments, status=1).stdout
    )


def test_a_library_that_does_not_load_fails():
    Path("broken.so").write_text("not a library")
    assert (
        "cannot be preloaded"
        in ab("-a", "./broken.so", "--", "true", status=1)["variants"][1]["failure"]
    )


def test_differing_output_is_caught_on_request():
    command = ["--runs", "1", "--", "sh", "-c", "echo $LD_PRELOAD"]
    ab(*command)
    assert (
        "differs from that of stock"
        in ab("--check-output", *command, status=1)["variants"][1]["failure"]
    )
