"""Each phase has its own peaks, sites and growth, and a gate on one does not pass wrongly."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from support import MIB, SAMPLES, line_of, one, read, tvmem, wait_until
from support.harm import line_in
from support.serving import BASE, phase, view
from support.watching import wait_for_samples

LOAD = ["kept.append(tensor(16))", "(tensor(64), array(96)) and None"]

LEAK = "[kept.append(answer()) for _ in range(%d)]"
CLEAN = "[not answer() for _ in range(%d)]"


def names(report):
    return [phase["name"] for phase in report["phases"]]


def check(name, *flags, status=0, path="run.ledger"):
    done = tvmem("check", "--phase", name, *flags, path, status=status)
    return done.stdout + done.stderr


def wait_for_next_tick():
    """Phases are timed by the coarse clock, so two events within one tick have no order."""
    monotonic_coarse = 6
    began = time.clock_gettime_ns(monotonic_coarse)
    wait_until(lambda: time.clock_gettime_ns(monotonic_coarse) > began)


def test_a_run_is_split_at_its_first_kernel(serve):
    service = serve()
    service.do(*LOAD, "kernel()")
    kernels_rss = service.do("(array(40), rss())[1]")
    run = service.end()
    startup, work = run.report["phases"]
    assert (startup["name"], work["name"]) == ("startup", "work")
    assert 0 == startup["start_seconds"] < startup["end_seconds"] == work["start_seconds"]
    assert (startup["peak_bytes"], startup["growth_bytes"]) == (BASE + 80 * MIB, BASE + 16 * MIB)
    assert (work["peak_bytes"], work["growth_bytes"]) == (BASE + 19 * MIB, 0)
    assert startup["peak_rss_bytes"] == run.report["rss_peak"]["bytes"]
    assert run.report["rss_peak"]["phase"] == "startup"
    assert work["peak_rss_bytes"] == pytest.approx(kernels_rss, rel=0.03)
    assert kernels_rss < startup["peak_rss_bytes"] - 32 * MIB
    full = tvmem("report", "run.ledger").stdout
    assert "startup" in full and "work\n" in full

    alone = view("work")
    assert alone["phase"] == "work" and alone["totals"]["peak_bytes"] == work["peak_bytes"]
    at_peak = [(site["operator"], site["bytes_at_peak"]) for site in alone["sites"]]
    assert at_peak[:2] == [(None, 16 * MIB), ("takes_3m", 3 * MIB)]
    assert sum(bytes_ for _, bytes_ in at_peak) == work["peak_bytes"]
    parts = alone["rss_peak"]["parts"]
    assert sum(part["bytes"] for part in parts) == work["peak_rss_bytes"]
    array = one(part for part in parts if part["python_line"] == line_in("service.py", "array"))
    assert array["bytes"] == pytest.approx(40 * MIB, rel=0.03)
    assert sum(part["bytes"] for part in parts if part["kind"] == "unknown") < 0.05 * kernels_rss

    tvmem("report", "--format", "json", "-o", "whole.json", "run.ledger")
    assert view("work", path="whole.json") == alone
    for path in ["run.ledger", "whole.json"]:
        check("work", "--max-peak", "20M", "--max-rss", kernels_rss + 8 * MIB, path=path)
        assert "takes_3m" in check("work", "--max-peak", "19M", status=1, path=path)
        assert "service.py" in check(
            "work", "--max-rss", kernels_rss - 8 * MIB, status=1, path=path
        )
        check("startup", "--max-peak", "20M", status=1, path=path)
    for kind in ["text", "folded", "pprof", "html"]:
        tvmem("report", "--phase", "work", "--format", kind, "-o", kind, "run.ledger")
    assert "The phase 'work' alone" in Path("text").read_text()


def test_a_mark_divides_an_idle_program_at_once(serve, allocator):
    service = serve("--allocator", allocator)
    service.do(*LOAD)
    assert f"process {service.pid} " in service.mark("warm").stdout
    assert names(read("run.ledger")) == ["startup", "warm"]
    service.do("kernel('takes_8m')", "kept.append(tensor(2))")
    for name in ["unused", "serve"]:
        tvmem("mark", "run.ledger", name)
    service.do("kept.pop() and None", "kernel()")
    service.mark("warm")
    service.do("tensor(1)")
    service.mark("stopped")
    os.kill(service.pid, signal.SIGKILL)
    found = [
        (p["name"], p["visits"], p["peak_bytes"] - BASE, p["growth_bytes"])
        for p in service.end().report["phases"][1:]
    ]
    assert found == [
        ("warm", 2, 24 * MIB, 2 * MIB),
        ("unused", 1, 18 * MIB, 0),
        ("serve", 1, 19 * MIB, -2 * MIB),
        ("stopped", 1, 16 * MIB, 0),
    ]


def test_the_rss_of_a_phase_is_not_passed_unless_the_host_was_recorded(serve):
    service = serve("--host", "off")
    service.do(*LOAD, "kernel()")
    kernels_rss = service.do("(array(40), rss())[1]")
    service.end()
    assert ">=" in tvmem("report", "run.ledger").stdout
    assert "host recorded" in check("work", "--max-rss", kernels_rss - 8 * MIB, status=2)
    check("work", "--max-rss", "1G")


def test_a_kill_at_the_peak_counts_in_the_last_phase(serve):
    service = serve()
    service.do("kernel()")
    kernels_rss = service.do("kept.append(array(128)) or rss()")
    os.kill(service.pid, signal.SIGKILL)
    report = service.end().report
    assert report["rss_peak"]["phase"] == "work"
    assert phase(report, "work")["peak_rss_bytes"] == pytest.approx(kernels_rss, rel=0.03)
    check("work", "--max-rss", kernels_rss - 16 * MIB, status=1)


@pytest.mark.parametrize("killed", [False, True])
def test_memory_that_is_touched_after_the_last_sample_counts(serve, killed):
    service = serve()
    service.do("array(256) is None", "kept.append(np.empty(128 * MIB, 'uint8'))", "kernel()")
    service.mark("serve")
    kernels_rss = service.do("kept[0].fill(1) or rss()")
    wait_for_samples(service.runner)
    if killed:
        os.kill(service.pid, signal.SIGTERM)
        service.end()
    serving = phase(read("run.ledger"), "serve")
    assert serving["peak_rss_bytes"] == pytest.approx(kernels_rss, rel=0.03)
    assert serving["rss_growth_bytes"] == pytest.approx(128 * MIB, rel=0.03)
    check("serve", "--max-rss", kernels_rss - 16 * MIB, status=1)
    check("serve", "--max-rss", kernels_rss + 16 * MIB)


@pytest.mark.parametrize("kept", ["tensor(1 / 4)", "array(1)"])
def test_of_phases_that_take_turns_the_one_that_keeps_memory_fails(serve, kept):
    service = serve()
    turn = f"tvmem.phase('infer'), not answer(), tvmem.phase('post'), kept.append({kept})"
    service.do(f"[({turn}) for _ in range(100)]")
    service.end()
    check("post", "--no-leaks", status=1)
    check("infer", "--no-leaks")


@pytest.mark.parametrize(
    "earlier", [[LEAK % 1, CLEAN % 8300], [LEAK % 1, CLEAN % 300, "kept.clear()", CLEAN % 2000]]
)
def test_what_a_site_did_earlier_does_not_hide_its_leak(serve, earlier):
    service = serve()
    service.do(*earlier)
    service.mark("serve")
    service.do(LEAK % 350)
    service.end()
    check("serve", "--no-leaks", status=1)


def test_growth_without_calls_cannot_be_judged(serve):
    service = serve("--operators", "off")
    for name, work in [("serve", LEAK % 100), ("drain", CLEAN % 300)]:
        service.mark(name)
        service.do(work)
    service.end()
    assert "no calls were counted" in check("serve", "--no-leaks", status=2)


def test_a_leak_fails_the_phases_in_which_it_grew(serve):
    service = serve()
    for name, work in [("leaks", LEAK % 200), ("clean", CLEAN % 100), ("brief", LEAK % 3)]:
        service.mark(name)
        service.do(work)
    service.end()
    for name in ["leaks", "brief"]:
        assert f"service.py:{line_of('service.py', 'answer')}" in check(
            name, "--no-leaks", status=1
        )
    for name in ["startup", "clean"]:
        check(name, "--no-leaks")
    alone = view("leaks")
    site = alone["sites"][one(alone["findings"])["site"]]
    assert one(site["phases"])["growth_bytes"] == 200 * MIB // 4


@pytest.mark.parametrize("kept", ["answer()", "answer().numpy()"])
def test_a_phase_is_judged_by_its_own_calls(serve, kept):
    service = serve()
    service.do(f"[kept.append({kept}) for _ in range(100)]")
    service.mark("serve")
    service.do(CLEAN % 2000)
    run = service.end()
    assert run.kinds == [] and " in the phase 'work': " in run.stderr
    assert "work, leaks" in tvmem("report", "run.ledger").stdout
    assert "'work' kept growing" in tvmem("check", "--no-leaks", "run.ledger").stdout
    check("work", "--no-leaks", status=1)
    check("serve", "--no-leaks")


def test_phases_of_several_processes_are_judged_together(serve):
    service = serve()
    service.do(*LOAD, "kept.clear()")
    workers = [service.do("fork(lambda: (tvmem.phase('own'), tensor(20)))") for _ in range(2)]
    marked = service.mark("serve").stdout
    assert all(f"process {pid} " in marked for pid in [service.pid, *workers])
    service.end()
    for name in ["own", "serve"]:
        assert "at least 20.3 MiB" in check(name, "--max-peak", "20M", status=1)
        assert "each alone" in check(name, "--max-peak", "30M", status=2)
    check("serve", "--max-peak", "42M")
    said = tvmem("report", "--phase", "own", "run.ledger", status=2).stderr
    assert "it has 'startup', 'serve'; other processes of its run have 'own'" in said


def test_a_baseline_is_of_the_same_phase(serve):
    for out, kernel in [("before.ledger", "takes_3m"), ("run.ledger", "takes_8m")]:
        service = serve(out=out)
        service.do(*LOAD, f"kernel('{kernel}')")
        service.end()
    tvmem("check", "--baseline", "before.ledger", "run.ledger")
    Path("work.json").write_text(json.dumps(view("work", path="before.ledger")))
    for baseline in ["before.ledger", "work.json"]:
        assert "takes_8m" in check("work", "--baseline", baseline, status=1)
        check("work", "--baseline", baseline, "--tolerance", "5M")
    said = tvmem("check", "--baseline", "run.ledger", "work.json", status=2).stderr
    assert "not of the same phase" in said


def test_names_past_the_limit_are_counted_together(serve):
    service = serve()
    service.do("[(tvmem.phase(f'p{n}'), not tensor(n / 4)) for n in range(1, 101)]")
    assert "(later phases)" in service.mark("p100").stderr
    check("p100", "--max-peak", "1G", status=2)
    service.do("tvmem.phase('p1')", "tensor(30)")
    report = service.end().report
    assert names(report) == ["startup", *(f"p{n}" for n in range(1, 63)), "(later phases)"]
    assert phase(report, "(later phases)")["peak_bytes"] == BASE + 25 * MIB
    assert phase(report, "p1")["peak_bytes"] == BASE + 30 * MIB
    assert "more than 63 phases" in one(report["warnings"])


def name_phases(service, prefix, count):
    """A worker has 1 MiB in each of its phases, and ends."""
    work = f"[(tvmem.phase(f'{prefix}{{n}}'), tensor(1)) and 0 for n in range({count})]"
    service.do(f"os.wait()[1] if os.fork() else os._exit(not {work})")


def test_a_run_has_room_for_the_phases_of_several_processes(serve):
    service = serve()
    name_phases(service, "a", 40)
    service.do("os.wait()[1] if os.fork() else os._exit(not tensor(100))")
    name_phases(service, "b", 40)
    service.end()
    worker = max(Path().glob("*.ledger"), key=lambda path: "b39" in names(read(path)))
    for path in [worker, "run.ledger"]:
        check("b39", "--max-peak", "10M", path=path)
        check("b39", "--max-peak", "1M", status=1, path=path)


def test_a_phase_that_a_process_counted_with_its_later_ones_is_not_passed(serve):
    service = serve()
    name_phases(service, "a", 70)
    wait_for_next_tick()
    service.do("os.wait()[1] if os.fork() else os._exit(tvmem.phase('a69') or not tensor(0.01))")
    service.end()
    assert "no room" in check("a69", "--max-peak", "1M", status=2)


def test_a_phase_that_the_run_had_no_room_for_is_not_judged_by_the_whole_run(serve):
    service = serve()
    service.do("fork(lambda: tensor(100))", "tvmem.phase('small')", "tensor(1) and 0")
    report = service.end().report
    report["run"]["phases"] = [each for each in report["run"]["phases"] if each["name"] != "small"]
    Path("run.json").write_text(json.dumps(report))
    for flags in [["--max-peak", "10M"], ["--max-rss", "100M"], ["--no-leaks"]]:
        assert "no room" in check("small", *flags, status=2, path="run.json")
    check("small", "--max-peak", "1M", status=1, path="run.json")


def test_a_mistake_gets_a_list_of_what_exists(serve):
    service = serve()
    gone = int(Path("/proc/sys/kernel/pid_max").read_text()) - 1
    for wrong in [gone, "nonsense", SAMPLES / "v1.ledger"]:
        assert f"{service.pid} (python" in tvmem("mark", wrong, "x", status=2).stderr
    for wrong in ["", "x" * 128, "\udcff"]:
        assert "1 to 127 bytes of UTF-8" in service.mark(wrong, status=2).stderr
    hostile = "\x1b[2J<b>\n"
    assert "\x1b" not in service.mark(hostile).stdout
    for number in range(63):
        service.mark(number % 2)
    assert "has not used TVM since its last 64 marks" in service.mark("x", status=2).stderr
    run = service.end()
    assert names(run.report) == ["startup", hostile, "0", "1"] and "\x1b" not in run.stderr
    said = tvmem("report", "--phase", "x", "run.ledger", status=2).stderr
    assert "'startup', '\\x1b[2J<b>\\x0a', '0', '1'" in said
    assert "older tvmem" in check("work", "--no-leaks", status=2, path=SAMPLES / "v1.ledger")
