"""The library as a guest: forked, killed, starved of resources, or beside another allocator."""

import os
import pty
import random
import re
import resource
import select
import shutil
import signal
import time
from pathlib import Path

import pytest

from support import (
    HOST_SHIM,
    MIB,
    SHIM,
    TVMEM,
    assert_adds_up,
    execute,
    ledgers,
    one,
    preloaded,
    profile,
    read,
    start,
    tvmem,
    wait_until,
)
from support.building import WITH_RUNTIME

FORKS = int(os.environ.get("TVMEM_TEST_FORKS", "300"))
KILLS = int(os.environ.get("TVMEM_TEST_KILLS", "60"))
RESULT = "result 34\n"


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


@pytest.fixture
def pid_namespace(need):
    """A prefix that runs a command as the first process of a container."""
    prefix = [need("unshare"), "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if execute(*prefix, "true", status=None).returncode:
        pytest.skip("this machine does not allow a pid namespace")
    return prefix


def test_no_hang_in_forks_while_other_threads_work(conditions, build):
    env = {"TVMEM_OUT": "child.%p", "TVMEM_REPORT": "none"}
    preloaded(
        conditions, "forks", FORKS, build("plugin.so", "plugin.c"), env=env, timeout=180 + FORKS
    )
    assert_adds_up(read(one(Path().glob("child.*"))))


@pytest.mark.arm
def test_a_child_survives_inheriting_the_loaders_lock(conditions):
    parent = profile(conditions, "fork_in_loader").report
    child = one(report for report in map(read, ledgers()) if report["pid"] != parent["pid"])
    assert child["warnings"] == []
    stacks = [[frame["function"] for frame in site["frames"]] for site in child["sites"]]
    assert len(stacks) == 2 and all("main" in stack for stack in stacks)


def test_exec_leaves_a_ledger_for_each_program(conditions):
    profile(conditions, "exec_self")
    assert sorted(read(path)["totals"]["peak_bytes"] // MIB for path in ledgers()) == [1, 4]


def test_a_ledger_opens_after_a_kill_at_any_moment(conditions):
    moments = random.Random(1)
    for _ in range(KILLS):
        with start(conditions, "endless", env={"LD_PRELOAD": SHIM, "TVMEM_OUT": "killed"}) as child:
            child.stdout.readline()
            time.sleep(moments.random() * 0.01)
            child.kill()
        report = read("killed")
        assert not report["finished"] and report["totals"]["live_bytes"] >= 8 * MIB
        if report["warnings"]:
            assert "was in flight when the process ended" in one(report["warnings"])
        else:
            assert_adds_up(report)
        os.remove("killed")


@pytest.mark.arm
@pytest.mark.parametrize(("how", "status"), [("segv", 139), ("abort", 134), ("_exit", 5)])
def test_a_crash_is_reported_and_its_status_passed_on(conditions, how, status):
    run = profile(conditions, "die", how, status=status)
    assert (run.report["finished"], run.totals["live_bytes"]) == (False, 3 * MIB)
    assert "in use 3.0 MiB" in run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("program", ["count_signals", "endless"])
def test_a_signal_reaches_the_program_once(conditions, number, send, program):
    options = {
        "start_new_session": True,
        "preexec_fn": lambda: signal.signal(number, signal.SIG_DFL),
    }
    with start(TVMEM, "run", "--", conditions, program, **options) as child:
        child.stdout.readline()
        send(child.pid, number)
        _, errors = child.communicate(timeout=60)
    fatal = -number if number == signal.SIGINT else 128 + number
    assert child.returncode == (1 if program == "count_signals" else fatal)
    assert "TVM's peak" in errors


def test_a_signal_handler_may_exit_from_inside_the_shim(conditions):
    for _ in range(20):
        preloaded(conditions, "exit_in_handler", env={"TVMEM_REPORT": "none"}, status=9, timeout=30)


@pytest.mark.parametrize(
    "launcher", [[TVMEM, "run", "--"], ["env", f"LD_PRELOAD={SHIM}"]], ids=["run", "bare"]
)
def test_a_file_size_limit(conditions, launcher):
    done = execute(*launcher, conditions, "plain", preexec_fn=limit(resource.RLIMIT_FSIZE, 0))
    assert done.stdout == RESULT
    assert "not saved (File too large)" in done.stderr and "peak 4.0 MiB" in done.stderr
    assert "no TVM" not in done.stderr and not ledgers()


def test_a_ledger_that_cannot_grow_folds_new_sites(conditions):
    run = profile(conditions, "sites", 10, preexec_fn=limit(resource.RLIMIT_FSIZE, 200_000))
    assert (run.stdout, run.totals["allocations"]) == (RESULT, 1026)
    assert "cannot grow" in one(run.report["warnings"])


@pytest.mark.parametrize(("options", "cause"), [("size=16k", "No space left"), ("ro", "Read-only")])
def test_a_full_or_read_only_disk(conditions, options, cause):
    os.mkdir("disk")
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs -o {options} none disk && cd disk && "$@"',
        "sh",
    ]
    if execute(*mounted, "true", status=None).returncode:
        pytest.skip("this machine does not allow a private mount")
    done = execute(*mounted, TVMEM, "run", "--", conditions, "plain")
    assert done.stdout == RESULT
    assert cause in done.stderr and "peak 4.0 MiB" in done.stderr


def test_an_address_space_limit(conditions):
    ran = 0
    for size in [*range(12, 72, 2), 400, 4000]:
        options = {"preexec_fn": limit(resource.RLIMIT_AS, size * MIB), "status": None}
        # The library's own code and tables take some room too.
        if (
            execute(
                conditions,
                "plain",
                **options | {"preexec_fn": limit(resource.RLIMIT_AS, (size - 8) * MIB)},
            ).stdout
            == RESULT
        ):
            done = preloaded(conditions, "plain", **options)
            assert (done.returncode, done.stdout) == (0, RESULT), size
            assert "4.0 MiB" in done.stderr
            ran += 1
    assert ran > 10


@pytest.mark.parametrize(
    "launcher", [[TVMEM, "run", "--"], ["env", f"LD_PRELOAD={SHIM}"]], ids=["run", "bare"]
)
def test_a_closed_or_broken_stderr(conditions, launcher):
    assert execute(*launcher, conditions, "plain", preexec_fn=lambda: os.close(2)).stdout == RESULT
    reader, writer = os.pipe()
    os.close(reader)
    assert execute(*launcher, conditions, "plain", stderr=writer).stdout == RESULT
    os.close(writer)
    assert [read(path)["finished"] for path in ledgers()] == [True, True]


def test_nothing_is_written_to_descriptors_that_the_program_reused(conditions):
    assert preloaded(conditions, "reuse_descriptors", 9).stdout == RESULT
    assert Path("data").read_text() == "mine"
    assert len(read(one(ledgers()))["sites"]) >= 10


def test_a_changed_directory(conditions):
    done = preloaded(conditions, "wander", 10, env={"LD_PRELOAD": os.path.relpath(SHIM)})
    assert "Peak RSS" in done.stderr and "Next: " in done.stderr
    assert read(one(ledgers()))["warnings"] == []


def test_a_full_site_table(conditions):
    run = profile(conditions, "sites", 6, flags=["--sites", "10"])
    assert (run.stdout, run.totals["allocations"]) == (RESULT, 66)
    assert sum(site["allocations"] for site in run.sites(overflow=True)) == 56
    assert "site table is full" in run.stderr
    assert "sites beyond the table" in tvmem("report", "run.ledger").stdout
    tvmem("check", "--no-leaks", "run.ledger", status=2)


def test_a_thousand_short_lived_threads(conditions):
    run = profile(conditions, "threads")
    assert (run.stdout, run.totals["allocations"], run.report["warnings"]) == (RESULT, 2002, [])
    assert run.totals["peak_bytes"] == 4 * MIB + 1000
    assert run.totals["peak_held_bytes"] < 8 * MIB
    assert os.path.getsize("run.ledger") <= MIB // 4


@pytest.mark.arm
def test_new_code_at_an_unloaded_librarys_address_unwinds_right(conditions, build):
    plugins = [build("plugin.so", "plugin.c"), build("plugin_wide.so", "plugin.c", "-DFRAME=4096")]
    run = profile(conditions, "reload", *plugins)
    stacks = [
        [frame["function"] for frame in site["frames"]] for site in run.sites(largest_bytes=4 * MIB)
    ]
    assert len(stacks) == 2 and all("call_back" in stack and "main" in stack for stack in stacks)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_another_preloaded_malloc(linked, conditions, library):
    env = {"LD_PRELOAD": library}
    assert f"malloc {library}" in profile(linked, "owner", flags=["--host", "off"], env=env).stdout
    assert profile(linked, "owner", env=env).stdout.startswith("malloc 0,")  # glibc's has nothing
    for preload in [f"{library} {SHIM}", f"{SHIM} {library}", f"{library} {HOST_SHIM}"]:
        assert execute(conditions, "threads", env={"LD_PRELOAD": preload}).stdout == RESULT


def test_malloc_conf_is_ignored(conditions):
    run = profile(
        conditions,
        "plain",
        flags=["--idle", "1G"],
        env={"MALLOC_CONF": "stats_print:true,abort_conf:true,nonsense:1,dirty_decay_ms:0"},
    )
    assert run.stdout == RESULT and run.totals["idle_bytes"] >= 4 * MIB


def test_a_ledger_is_private_and_never_made_through_a_link(conditions):
    Path("victim").write_text("precious")
    for name, target in [("a.ledger", "victim"), ("b.ledger", "absent")]:
        os.symlink(target, name)
        preloaded(conditions, "plain", env={"TVMEM_OUT": name}, umask=0)
        assert one(Path().glob(f"{name[0]}.*.ledger")).stat().st_mode & 0o777 == 0o600
    assert Path("victim").read_text() == "precious" and not Path("absent").exists()


@pytest.mark.parametrize("taken", [2, 3, 900, 10_000])
def test_many_earlier_starts_with_the_same_pid(conditions, taken):
    def name(pid, attempt):
        return f"run.{pid}-{attempt}.ledger"

    def take_names():
        pid = os.getpid()
        for path in ["run.ledger", f"run.{pid}.ledger", *(name(pid, n) for n in range(2, taken))]:
            os.symlink("absent", path)

    env = {"LD_PRELOAD": SHIM, "TVMEM_OUT": "run.ledger"}
    with start(conditions, "stepping", env=env, preexec_fn=take_names) as program:
        program.stdout.readline()
        written = Path(f"/proc/{program.pid}/io").read_text().split("wchar:")[1].split()[0]
        program.communicate()
    made = one(path for path in Path().iterdir() if not path.is_symlink())
    assert made.name == name(program.pid, taken) and read(made)["finished"]
    assert int(written) < 1.5 * made.stat().st_size


def test_processes_that_want_the_same_name_each_get_one(conditions, pid_namespace):
    command = [*pid_namespace, "env", f"LD_PRELOAD={SHIM}", conditions, "plain"]
    programs = [start(*command, env={"TVMEM_REPORT": "none"}) for _ in range(12)]
    assert [program.communicate() for program in programs] == [(RESULT, "")] * 12
    assert [read(path)["pid"] for path in ledgers()] == [1] * 12


def test_paths_with_spaces_and_accents(conditions):
    home = Path("mes modèles 100%p").resolve()
    home.mkdir()
    for source in [TVMEM, HOST_SHIM, conditions]:
        shutil.copy(source, home)
    done = execute(
        home / "tvmem", "run", "-o", "é è.ledger", "--", "./conditions", "plain", cwd=home
    )
    assert "work (conditions.cc:" in done.stderr
    full = execute("bash", "-c", done.stderr.split("Next:")[1], cwd=home).stdout
    assert full == tvmem("report", home / "é è.ledger").stdout and "At the peak" in full


@pytest.fixture(scope="session")
def lifetimes(build):
    return build("lifetimes", "lifetimes.cc", *WITH_RUNTIME)


def recorded(*command, out="live"):
    return ["env", f"LD_PRELOAD={SHIM}", f"TVMEM_OUT={out}", "TVMEM_REPORT=none", *command]


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def shows_growth(view):
    return float(re.search(r"Now: .* RSS ([\d.]+) MiB", view)[1]) >= 200


@pytest.mark.parametrize("inside", ["writer", "reader"])
def test_a_writer_in_another_pid_namespace_lives_until_killed(conditions, pid_namespace, inside):
    writer_in, reader_in = (pid_namespace, []) if inside == "writer" else ([], pid_namespace)
    replace = [*reader_in, TVMEM, "run", "-o", "live", "--", conditions, "plain"]
    with start(*writer_in, *recorded(conditions, "stepping")) as program:
        program.stdout.readline()
        execute(*replace)
        report = read("live")
        assert report["running"]
        assert "running" in execute(*reader_in, TVMEM, "top", "live").stdout
        os.kill(only_child(program.pid) if writer_in else program.pid, signal.SIGKILL)
    assert "killed" in execute(*reader_in, TVMEM, "top", "live").stdout
    execute(*replace)
    assert read("live")["finished"]


def test_exec_ends_the_writing_of_a_ledger(lifetimes, pid_namespace):
    with start(*pid_namespace, *recorded(lifetimes, "become_shell")) as program:
        assert program.stdout.readline() == "ready\n"
        assert not read("live")["running"]


def test_an_orphan_keeps_only_its_own_ledger_alive(lifetimes, pid_namespace):
    outlast = ["sh", "-c", '"$@"; echo ready; exec sleep 600', "sh"]
    with start(*pid_namespace, *outlast, *recorded(lifetimes, "leave_orphan")) as program:
        try:
            assert [program.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
            assert not read("live")["running"]
            assert read(one(Path().glob("live.*")))["running"]
        finally:
            program.kill()


def test_a_ledger_without_a_lock_is_judged_by_its_pid(conditions):
    with start(*recorded(conditions, "stepping")) as program:
        program.stdout.readline()
        assert read(shutil.copy("live", "copy"))["running"]
        program.kill()
    assert not read("copy")["running"]


def test_top_shows_the_rss_of_the_writer_and_of_no_other(conditions, lifetimes):
    with (
        start(*recorded(conditions, "stepping")) as small,
        start(*recorded(lifetimes, "grow_unseen", out="other")) as large,
    ):
        small.stdout.readline(), large.stdout.readline()
        assert shows_growth(tvmem("top", "other").stdout)
        # As if the small one had, in its own namespace, the large one's pid and start time.
        with open("live", "r+b") as ledger:
            ledger.seek(16)
            ledger.write(Path("other").read_bytes()[16:32])
        for subject in ["live", small.pid]:
            view = tvmem("top", subject).stdout
            assert "running" in view and not shows_growth(view)


@pytest.mark.parametrize(
    "mount",
    ["true", "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none disk"],
    ids=["shared", "overlay"],
)
def test_top_follows_a_pid_into_a_container_to_its_end(lifetimes, pid_namespace, mount):
    for name in ["disk", "lower", "upper", "work"]:
        os.mkdir(name)
    container = [*pid_namespace, "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if execute(*container, "true", status=None).returncode:
        pytest.skip("this machine does not allow that mount")
    with start(*container, *recorded(lifetimes, "grow_unseen", out="disk/live")) as program:
        program.stdout.readline()
        pid = only_child(program.pid)
        view = tvmem("top", pid).stdout
        assert "running" in view and shows_growth(view)
        ours, theirs = pty.openpty()
        with start(TVMEM, "top", pid, stdout=theirs) as top:
            shown = bytearray()

            def has_shown(text):
                if select.select([ours], [], [], 0)[0]:
                    shown.extend(os.read(ours, 65536))
                return text in shown

            wait_until(lambda: has_shown(b"q quit"))
            program.communicate()
            wait_until(lambda: has_shown(b"finished") or top.poll())
        assert top.returncode == 0
        os.close(ours), os.close(theirs)


def test_run_leaves_a_live_ledger_of_another_pid_namespace_on_overlayfs(lifetimes, pid_namespace):
    for name in ["disk", "lower", "upper", "work"]:
        os.mkdir(name)
    mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none disk"
    container = [*pid_namespace, "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if execute(*container, "true", status=None).returncode:
        pytest.skip("this machine does not allow that mount")
    command = recorded(lifetimes, "grow_unseen", out="disk/live")
    with start(*container, *command) as program:
        program.stdout.readline()
        live = Path(f"/proc/{only_child(program.pid)}/cwd/disk/live")
        before = live.stat().st_ino
        replace = ["run", "-o", live, "--", lifetimes, "grow_unseen"]
        tvmem(*replace)
        assert live.stat().st_ino == before and read(live)["running"]
        folder = os.open(live.parent, os.O_RDONLY)  # which keeps the mount
        os.kill(only_child(program.pid), signal.SIGKILL)
    replace[2] = f"/proc/{os.getpid()}/fd/{folder}/live"
    tvmem(*replace)
    assert read(replace[2])["finished"]
    os.close(folder)
