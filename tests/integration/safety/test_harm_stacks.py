"""Taking a stack never breaks the program, and gives the true callers."""

import ctypes.util
import re
import signal
import sys
from pathlib import Path

import pytest

from support import TENSOR, WORKLOADS, WORKSPACE, Library, execute, ledgers, profile, read
from support.harm import any_python, functions, line_in, own_runtime, program, unharmed
from support.pythons import VERSIONS, find_python

pytestmark = pytest.mark.usefixtures("either_library")


@pytest.fixture(scope="module")
def stacks(build):
    return program(build, "stacks")


@pytest.mark.parametrize("version", VERSIONS)
def test_no_error_is_raised_in_code_without_builtins(bridge, version):
    run = unharmed(*any_python(bridge, "empty_builtins", python=find_python(version)))
    assert run.site(largest_bytes=1000)["python_line"] == line_in("any_python.py", "worker")


def test_pool_threads_allocate_while_the_launcher_runs_python():
    run = unharmed(sys.executable, WORKLOADS / "callbacks.py", "parallel", seconds=120)
    sites = run.sites(scope=WORKSPACE)
    assert sum(site["allocations"] for site in sites) == 20000
    assert {site["python_line"] for site in sites} == {line_in("callbacks.py", "launch")}
    assert len({thread["name"] for site in sites for thread in site["threads"]}) == 2


def test_a_thread_allocates_while_another_holds_the_loaders_lock(bridge):
    site = unharmed(*any_python(bridge, "loader_walk"), seconds=10).site(largest_bytes=1000)
    assert site["python_line"] == line_in("any_python.py", "beside")
    assert "allocate" in functions(site)


def test_a_cpu_profiler_that_uses_libunwind(stacks):
    profiler = ctypes.util.find_library("profiler") or pytest.skip("gperftools is not installed")
    settings = "CPUPROFILE=cpu.prof CPUPROFILE_FREQUENCY=1000"
    script = f'LD_PRELOAD="$LD_PRELOAD {profiler}" {settings} exec "$@"'
    run = unharmed("sh", "-c", script, "sh", stacks, "busy_in_malloc")
    assert re.search(r"PROFILE: interrupts\S* = [1-9]", run.stderr)
    assert "use_tvm" in functions(run.site(scope=TENSOR))


@pytest.mark.arm
@pytest.mark.parametrize("garbage", [0x00, 0x11, 0xFF])
def test_a_coroutine_with_garbage_for_a_return_address(stacks, garbage):
    run = unharmed(stacks, "coroutine", garbage)
    assert all("use_tvm" in functions(run.site(scope=scope)) for scope in [TENSOR, WORKSPACE])


@pytest.mark.parametrize("when", ["first", "later", "child"])
@pytest.mark.parametrize("kind", ["thread", "context"])
def test_a_small_stack(stacks, kind, when):
    # Lazy binding saves the vector registers on the stack, and their size depends on the CPU.
    unharmed(stacks, "small_stack", kind, when, env={"LD_BIND_NOW": 1})
    sites = [site for path in ledgers() for site in read(path)["sites"]]
    small = [site for site in sites if site["largest_bytes"] == 100]
    assert sorted(site["scope"] for site in small) == [TENSOR, WORKSPACE]
    assert all("use_tvm" in functions(site) for site in small)


@pytest.mark.arm
@pytest.mark.parametrize("option", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_every_kind_of_frame_gives_its_true_callers(stacks, build, option):
    run = unharmed(stacks, "frames", build(f"frames{option}.so", "frames.c", option))
    expected = {
        1000 * i + j: ([callee, caller, "each_frame"], 96)
        for i, callee in enumerate(["fixed", "with_alloca", "with_array", "over_aligned"], 1)
        for j, caller in enumerate(["left", "right", "wide"], 1)
    }
    for number in [signal.SIGUSR1, signal.SIGUSR2]:
        expected[5000 + number] = (["handler", "interrupted", "each_frame"], 3)
    expected[6001] = (["fixed", "left", "in_context"], 3)
    expected[6002] = (["fixed", "right", "in_context"], 3)
    found = {}
    for site in run.sites(scope=TENSOR):
        own = [frame for frame in site["frames"] if (frame["file"] or "").endswith("/frames.c")]
        chain, count = [frame["function"] for frame in own], site["allocations"]
        before = found.setdefault(site["largest_bytes"], (chain, 0))
        assert before[0] == chain
        found[site["largest_bytes"]] = (chain, before[1] + count)
    assert found == expected


def test_taking_a_stack_calls_neither_malloc_nor_the_loader(stacks, build):
    counter = build("call_counter.so", "call_counter.c")
    run = profile(stacks, "count_calls", env={"LD_PRELOAD": counter})
    assert run.stdout == "0 0\n" * 2
    sites = run.sites(largest_bytes=555)
    assert len(sites) == 4
    assert all(any(f["module"] == str(stacks) for f in site["frames"]) for site in sites)


def test_the_shim_brings_no_library_and_keeps_no_descriptor(stacks):
    stock = set(execute(stacks, "belongings").stdout.splitlines())
    assert set(profile(stacks, "belongings").stdout.splitlines()) - stock == {
        f"library {Library.path.name}"
    }


@pytest.mark.arm
@pytest.mark.parametrize(
    ("through", "how"),
    [
        ("allocation", "throw"),
        *((through, how) for through in ["task", "kernel"] for how in ["throw", "exit", "cancel"]),
    ],
)
@pytest.mark.parametrize("unwinder", ["shared", "static"])
def test_unwinding_passes_through_the_hooks(build, libraries, unwinder, through, how):
    flags = ["-static-libgcc", "-static-libstdc++"] * (unwinder == "static")
    stacks = program(build, "stacks", f"_{unwinder}", *flags)
    command = [stacks, "unwind", through, how, libraries / "kernels.so"]
    run = unharmed(*command, env={"TVM_NUM_THREADS": 1})
    assert run.stdout == "caught\n" * (how == "throw")
    for scope in [TENSOR, WORKSPACE]:
        site = run.site(scope=scope, largest_bytes=777)
        assert site["operator"] is None and "afterwards" in functions(site)


@pytest.mark.parametrize("library", ["static", "libc++"])
def test_a_runtime_throws_through_the_hooks_with_its_own_unwinder(build, library, allocator):
    run = unharmed(own_runtime(build, library), "refusal", flags=["--allocator", allocator])
    assert run.stdout == "caught\n" * 2
    for scope in [TENSOR, WORKSPACE]:
        assert (run.scope(scope)["allocations"], run.scope(scope)["peak_bytes"]) == (2, 777)
        assert sum(site["failures"] for site in run.sites(scope=scope)) == 1


def test_stacks_on_a_glibc_that_cannot_find_an_image(conditions, bridge, build):
    """Before 2.35 there is no _dl_find_object. This copy of the library looks for another name."""
    content = Library.path.read_bytes()
    assert b"_dl_find_object\0" in content
    Path("old.so").write_bytes(content.replace(b"_dl_find_object\0", b"_dl_find_nobody\0"))
    env = {"LD_PRELOAD": Path("old.so").resolve(), "TVMEM_OUT": "reload.ledger"}
    plugins = [build("plugin.so", "plugin.c"), build("plugin_wide.so", "plugin.c", "-DFRAME=4096")]
    execute(conditions, "reload", *plugins, env=env)
    sites = [site for site in read("reload.ledger")["sites"] if site["scope"] == TENSOR]
    found = [f["module"] for s in sites for f in s["frames"] if f["function"] == "call_back"]
    assert sorted(found) == sorted(map(str, plugins))
    assert all("main" in functions(site) for site in sites)

    execute(*any_python(bridge, "loader_walk"), env=env | {"TVMEM_OUT": "walk.ledger"}, timeout=20)
    assert any("allocate" in functions(site) for site in read("walk.ledger")["sites"])
