"""`tvmem run` and `tvmem ab` stand between a program and its parent, and neither should notice."""

import contextlib
import ctypes
import errno
import os
import pty
import resource
import select
import shlex
import signal
import threading
import time
from pathlib import Path

import pytest

from support import (
    HOST_SHIM,
    MIB,
    SHIM,
    TVMEM,
    execute,
    process_state,
    profile,
    start,
    tvmem,
    wait_until,
)
from support.building import WITH_RUNTIME

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
FENCE = signal.SIGRTMAX
PATIENCE = 60
LIBC = ctypes.CDLL(None, use_errno=True)


@pytest.fixture(scope="session")
def signals(build):
    return build("signals", "signals.c")


def default_signals():
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_DFL)


def sigqueue(pid, number, value):
    def accepted():
        result = LIBC.sigqueue(pid, number, ctypes.c_void_p(value))
        assert result == 0 or ctypes.get_errno() == errno.EAGAIN
        return result == 0

    wait_until(accepted)


class Output:
    """Reads a pipe or a terminal, and fails where it would hang."""

    def __init__(self, fd):
        self.fd, self.unread = fd, b""

    def until(self, wanted):
        while wanted not in self.unread:
            assert select.select([self.fd], [], [], PATIENCE)[0], self.unread
            more = os.read(self.fd, 65536)
            assert more, self.unread
            self.unread += more
        before, _, self.unread = self.unread.partition(wanted)
        return before

    def numbers(self):
        return tuple(map(int, self.until(b"\n").split()))


class Job:
    """tvmem around workloads/signals.c, in a process group of its own."""

    def __init__(self, wrapper):
        self.wrapper, self.pid = wrapper, wrapper.pid
        self.output = Output(wrapper.stdout.fileno())
        (self.program,) = self.output.numbers()

    def received(self):
        """The (signal, value) pairs since the last call. The highest signal is delivered last."""
        sigqueue(self.pid, FENCE, 1)
        return list(iter(self.output.numbers, (FENCE, 1)))

    def change(self):
        """What a shell would learn next of the job: the signal that stopped or continued it."""
        flags = os.WSTOPPED | os.WCONTINUED | os.WNOHANG
        return wait_until(lambda: os.waitid(os.P_PID, self.pid, flags)).si_status

    def helpers(self):
        return list(
            map(int, Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split())
        )


@pytest.fixture
def launch():
    started = []

    def launch_(*command, prepare=lambda: None, **options):
        def as_a_shell_does():
            os.setpgid(0, 0)
            default_signals()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            prepare()

        started.append(start(*command, preexec_fn=as_a_shell_does, **options))
        return started[-1]

    yield launch_
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def job(launch, signals):
    def job_(*uncaught, **options):
        return Job(launch(TVMEM, "run", "--", signals, *map(int, uncaught), **options))

    return job_


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_arrives_once(job, send):
    running = job()
    for number in CATCHABLE:
        send(running.pid, number)
        assert running.output.numbers() == (number, 0)
        assert running.received() == [], number
    running.wrapper.stdin.close()
    assert running.wrapper.wait(PATIENCE) == 0


def test_a_signal_to_the_group_hides_no_later_one(job):
    running = job()
    for number in [signal.SIGALRM, signal.SIGRTMIN]:
        for send in [os.killpg, os.kill, os.killpg, os.kill]:
            send(running.pid, number)
            assert running.received() == [(number, 0)]


def test_signalling_every_process_named_tvmem_reaches_the_program(job):
    running = job()
    for pid in [*running.helpers(), running.pid]:
        names = [Path(f"/proc/{pid}/{file}").read_text() for file in ["comm", "cmdline"]]
        if any(Path(name.split("\0")[0]).name.strip() == "tvmem" for name in names):
            os.kill(pid, signal.SIGTERM)
    assert running.received() == [(signal.SIGTERM, 0)]


@pytest.mark.parametrize("queue", [None, 2000], ids=["roomy", "full"])
def test_a_flood_keeps_its_values_and_order(job, queue):
    """The program stalls on its output until the sender has filled every queue, or has finished."""

    def limit_queue():
        if queue:
            resource.setrlimit(resource.RLIMIT_SIGPENDING, (queue, queue))

    running, values = job(prepare=limit_queue), range(20_000)
    sender = threading.Thread(
        target=lambda: [sigqueue(running.pid, signal.SIGRTMIN, value) for value in values]
    )
    sender.start()
    sender.join(1)
    assert [running.output.numbers() for _ in values] == [(signal.SIGRTMIN, n) for n in values]
    sender.join()
    assert running.received() == []


def test_a_flood_to_the_wrapper_and_its_group_is_counted_exactly(job):
    running = job()
    for _ in range(5):
        for send in [os.kill, os.killpg, os.kill, os.kill] * 500:
            send(running.pid, signal.SIGRTMIN)
        assert running.received() == [(signal.SIGRTMIN, 0)] * 2000


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGSEGV, signal.SIGRTMIN])
def test_a_fatal_signal_ends_the_program_and_becomes_the_status(job, number):
    running = job(number)
    os.kill(running.pid, number)
    assert running.wrapper.wait(PATIENCE) == 128 + number
    assert f"ended by signal {number}" in running.wrapper.stderr.read()


def test_a_timer_set_before_the_start_reaches_the_program(job):
    running = job(prepare=lambda: signal.setitimer(signal.ITIMER_REAL, 1, 0.1))
    assert running.output.numbers() == (signal.SIGALRM, 0)


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU])
def test_stopping_the_wrapper_stops_the_program(job, stop):
    running = job(stop)
    for send_stop in [os.kill, os.killpg]:
        for send_continue in [os.kill, os.killpg]:
            send_stop(running.pid, stop)
            assert (running.change(), process_state(running.program)) == (stop, "T")
            send_continue(running.pid, signal.SIGCONT)
            assert running.change() == signal.SIGCONT
            assert running.received() == [(signal.SIGCONT, 0)]


def test_a_stop_that_is_undone_at_once_leaves_the_program_running(job):
    running = job(signal.SIGTSTP, signal.SIGCONT)
    for pause in [0, 0.0001, 0.001, 0.01] * 3:
        for send in [os.kill, os.killpg]:
            send(running.pid, signal.SIGTSTP)
            time.sleep(pause)
            os.killpg(running.pid, signal.SIGCONT)
            assert running.received() == []


def test_a_stopped_group_goes_on_when_the_wrapper_is_continued(job):
    running = job()
    os.killpg(running.pid, signal.SIGSTOP)
    wait_until(lambda: {process_state(pid) for pid in [running.pid, *running.helpers()]} == {"T"})
    os.kill(running.pid, signal.SIGCONT)
    assert running.received() == [(signal.SIGCONT, 0)]


def test_the_wrapper_follows_a_program_that_is_stopped_by_its_own_pid(job):
    running = job()
    os.kill(running.program, signal.SIGSTOP)
    assert running.change() == signal.SIGSTOP
    os.kill(running.program, signal.SIGCONT)
    assert running.change() == signal.SIGCONT
    assert running.received() == [(signal.SIGCONT, 0)]
    os.kill(running.program, signal.SIGSTOP)
    assert running.change() == signal.SIGSTOP
    os.kill(running.program, signal.SIGKILL)
    assert running.wrapper.wait(PATIENCE) == 128 + signal.SIGKILL


def test_the_keys_of_a_shell(signals, need):
    ours, theirs = pty.openpty()
    terminal = Output(ours)

    def take_terminal():
        default_signals()
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    def press(keys, answer):
        os.write(ours, keys.encode())
        return terminal.until(answer.encode())

    def enter(command):
        press(f"echo -n $((6 * 7)):; {command}\n", "42:")
        return terminal.numbers()[0]

    run = shlex.join(map(str, [TVMEM, "run", "--", signals, signal.SIGTSTP, signal.SIGINT]))
    with start(
        need("bash"),
        "--norc",
        env={"PS1": "ready>", "HISTFILE": "", "TMPDIR": Path.cwd(), "LC_ALL": "C"},
        start_new_session=True,
        preexec_fn=take_terminal,
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
    ) as shell:
        try:
            terminal.until(b"ready>")
            program = enter(run)
            assert b"Stopped" in press("\x1a", "ready>")
            wait_until(lambda: process_state(program) == "T")
            press("fg\n", f"{signal.SIGCONT} 0")
            press("\x03", "ready>")
            enter(f"bash -c 'for n in 1 2; do {run}; touch went-on; done'")
            press("\x03", "ended by signal 2")
            wait_until(lambda: os.tcgetpgrp(ours) == shell.pid or Path("went-on").exists())
            assert os.listdir() == []
        finally:
            shell.send_signal(signal.SIGHUP)
            os.close(ours), os.close(theirs)


@pytest.mark.parametrize("verb", ["run", "ab"])
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143), (signal.SIGALRM, 142)],
)
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_wrapper_cleans_up_and_dies_only_of_sigint(launch, verb, number, status, send):
    os.mkdir("scratch")
    command = ["sh", "-c", ": > started; exec sleep 600"]
    wrapper = launch(TVMEM, verb, "--", *command, env={"TMPDIR": Path("scratch").resolve()})
    wait_until(Path("started").exists)
    send(wrapper.pid, number)
    assert wrapper.wait(PATIENCE) == status
    assert ("interrupted" if verb == "ab" else "ended by signal") in wrapper.stderr.read()
    assert os.listdir("scratch") == []


def test_ab_under_nohup_outlives_a_hangup():
    waits = "touch started; until [ -e sent ]; do sleep 0.01; done"
    with start(
        *[TVMEM, "ab", "--runs", "1", "--", "sh", "-c", waits],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    ) as wrapper:
        wait_until(Path("started").exists)
        wrapper.send_signal(signal.SIGHUP)
        Path("sent").touch()
        wrapper.communicate()
    assert wrapper.returncode == 0


def test_killing_the_wrapper_leaves_no_process_behind(job):
    running = job(env={"TMPDIR": Path.cwd()})
    children = running.helpers()
    assert running.program in children
    os.kill(running.pid, signal.SIGKILL)
    wait_until(lambda: all(process_state(pid) in [None, "Z"] for pid in children))


@pytest.mark.parametrize("launcher", [["run"], ["ab", "--runs", "1"]], ids=["run", "ab"])
def test_the_mask_and_ignored_signals_are_inherited(launcher):
    def prepare():
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1, signal.SIGRTMIN])
        for number in [signal.SIGCHLD, signal.SIGINT, signal.SIGTSTP]:
            signal.signal(number, signal.SIG_IGN)

    command = ["sed", "-nE", "/^Sig(Blk|Ign)/w seen", "/proc/self/status"]
    execute(*command, preexec_fn=prepare)
    bare = Path("seen").read_text()
    os.remove("seen")
    tvmem(*launcher, "--", *command, preexec_fn=prepare)
    assert Path("seen").read_text() == bare != ""


def test_the_command_is_looked_up_as_a_shell_would():
    for directory, content, mode in [
        ("locked", "", 0o644),
        ("foreign", "\x7fELF for another machine", 0o755),
        ("good", "#!/bin/sh\nexit 7", 0o755),
    ]:
        os.mkdir(directory)
        Path(directory, "tool").write_text(content)
        Path(directory, "tool").chmod(mode)
    for path, status in [("none:locked:good", 7), ("locked", 126), ("foreign", 126), ("none", 127)]:
        tvmem("run", "--", "tool", env={"PATH": path}, status=status)


@pytest.fixture(scope="session")
def asan_runtime():
    path = Path(execute("gcc", "-print-file-name=libasan.so").stdout.strip())
    return path if path.is_absolute() else pytest.skip("gcc's ASan runtime is not installed")


@pytest.fixture(scope="session")
def sanitized(build, asan_runtime):
    return build("conditions_asan", "conditions.cc", "-fsanitize=address", *WITH_RUNTIME)


def test_a_program_built_with_asan_starts(sanitized):
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    run = profile(sanitized, "plain", env=env)
    assert run.stdout == "result 34\n" and run.totals["peak_bytes"] >= 4 * MIB
    tvmem("ab", "--runs", "1", "--check-output", "--", sanitized, "plain", env=env)


def test_the_users_asan_options_come_last_and_stock_gets_only_those(monkeypatch):
    monkeypatch.delenv("ASAN_OPTIONS", raising=False)
    ours = "verify_asan_link_order=0"
    command = ["ab", "--runs", "1", "--", "sh", "-c", "echo ${ASAN_OPTIONS-unset} >> log"]
    tvmem(*command)
    tvmem(*command, env={"ASAN_OPTIONS": "a=1"})
    assert Path("log").read_text().split() == [
        *["unset", ours, ours, "unset"],
        *["a=1", f"{ours}:a=1", f"{ours}:a=1", "a=1"],
    ]


def test_a_preloaded_sanitizer_stays_first(conditions, asan_runtime):
    env = {
        "LD_PRELOAD": f"{asan_runtime} libm.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=1",
    }
    run = profile("sh", "-c", 'echo $LD_PRELOAD; exec "$0" plain', conditions, env=env)
    assert run.stdout == f"{asan_runtime}:{HOST_SHIM}:libm.so.6\nresult 34\n"
    assert run.totals["peak_bytes"] >= 4 * MIB


@pytest.mark.parametrize(("flags", "shim"), [([], HOST_SHIM), (["--host", "off"], SHIM)])
def test_one_shim_is_preloaded_in_place_of_inherited_ones(flags, shim):
    env = {"LD_PRELOAD": f"{SHIM} libm.so.6:{HOST_SHIM}"}
    done = tvmem("run", *flags, "--", "sh", "-c", "echo $LD_PRELOAD", env=env)
    assert done.stdout == f"{shim}:libm.so.6\n"
    assert tvmem("--library", "--host").stdout == f"{HOST_SHIM}\n"
    assert "expected on or off" in tvmem("run", "--host", "maybe", "true", status=2).stderr
