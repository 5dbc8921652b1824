"""One build of the library on every kind of runtime.

TVMEM_TEST_RUNTIMES adds runtimes: paths of libtvm_runtime.so, separated by colons. Those in
TVMEM_TEST_OPENCL_RUNTIMES and TVMEM_TEST_CUDA_RUNTIMES are also run on that device.
"""

import os
import sys
from pathlib import Path

import pytest

from support import MIB, STORAGE, TENSOR, WORKLOADS, WORKSPACE, execute, one, profile, tvmem
from support.runtimes import (
    CURRENT,
    OLDER,
    WHEELS,
    check_embedded,
    figures,
    library_path,
    renamed_copy,
)
from wheel_paths import ROOT


def given(variable):
    paths = [Path(path).resolve() for path in os.environ.get(variable, "").split(":") if path]
    return paths or [pytest.param(None, marks=pytest.mark.skip(reason=f"{variable} is not set"))]


@pytest.fixture(scope="module")
def driver(build):
    return build("any_runtime", "any_runtime.c"), build("any_kernel.so", "any_kernel.c")


@pytest.mark.arm
@pytest.mark.parametrize("opened", ["global", "local"])
@pytest.mark.parametrize(
    "runtime", WHEELS + given("TVMEM_TEST_RUNTIMES"), ids=lambda path: str(path)[-48:]
)
def test_a_shared_runtime(driver, runtime, opened, allocator):
    command = [driver[0], opened, runtime, driver[1]]
    steps = execute(*command, env=library_path(runtime)).stdout
    run = profile(*command, flags=["--allocator", allocator], env=library_path(runtime))
    assert run.stdout == steps
    assert run.report["warnings"] == []
    calls = 2 if "graph" in steps else 1
    assert run.site(scope=TENSOR, largest_bytes=2 * MIB)["allocations"] == 1
    data = figures(run, TENSOR)[0] + figures(run, STORAGE)[0]
    assert data == 1 + 4 + ("flat" in steps) + ("scoped" in steps) + 2 * ("graph" in steps)
    assert figures(run, STORAGE)[1] == 4 * MIB
    # In a second call, the pool thread still counts at its high-water mark.
    assert figures(run, WORKSPACE) == (3 * calls, 3 * MIB + 5000 * (calls - 1))
    assert {site["operator"] for site in run.sites(scope=WORKSPACE)} == {"fused_scratch"}
    held = run.scope(STORAGE)["peak_held_bytes"]
    graph = (figures(run, STORAGE)[0] - 4) * 400_000  # from 0.14 its two buffers are storage
    assert held == 10 * MIB + graph if allocator == "tvm" else held < 8 * MIB
    assert all((scope["arena"] is None) == (allocator == "tvm") for scope in run.report["scopes"])
    assert ("c-api" in run.report["hooks"]) == ("flat" in steps)


@pytest.mark.parametrize("version", OLDER)
def test_an_older_wheel_from_python(version):
    program = """
import numpy, tvm
from tvm import te
n = 1 << 18
a = te.placeholder((n,))
b = te.compute(a.shape, lambda i: a[i] + 1)
c = te.compute(a.shape, lambda i: b[i] * b[0] + b[n - 1 - i])
built = tvm.compile(te.create_prim_func([a, c]).with_attr("global_symbol", "flip"), "llvm")
x, y = (tvm.runtime.tensor(numpy.ones(n, "float32")) for _ in "xy")
built["flip"](x, y)
print(tvm.__version__, y.numpy()[5])
"""
    run = profile(
        sys.executable, "-c", program, env={"PYTHONPATH": ROOT / f".cache/wheels/{version}"}
    )
    assert run.stdout == f"{version} 6.0\n"
    assert run.totals["peak_bytes"] == 3 * MIB
    assert run.site(scope=WORKSPACE)["operator"] == "flip"


def check_device(driver, runtime, name, device_type, *folders):
    backend = runtime.with_name(f"libtvm_runtime_{name}.so")
    command = [
        driver[0],
        "global",
        runtime,
        driver[1],
        device_type,
        *([backend] if backend.exists() else []),
    ]
    steps = execute(*command, env=library_path(runtime, *folders)).stdout
    run = profile(*command, env=library_path(runtime, *folders))
    assert run.stdout == steps
    assert run.report["warnings"] == []
    assert run.totals["allocations"] == 0
    assert figures(run, f"{name}:0/tensor/global") == (
        1 + ("flat" in steps) + ("scoped" in steps and name == "cuda"),
        2 * MIB,
    )
    assert figures(run, f"{name}:0/storage/global") == (4, 4 * MIB)
    assert figures(run, f"{name}:0/workspace/global") == (2, 6000)
    assert run.scope(f"{name}:0/storage/global")["idle_bytes"] == 10 * MIB
    assert one(run.report["devices"])["peak_bytes"] == 6 * MIB
    return run


@pytest.mark.parametrize("runtime", given("TVMEM_TEST_OPENCL_RUNTIMES"), ids=str)
def test_opencl(driver, runtime):
    run = check_device(driver, runtime, "opencl", 4)
    assert figures(run, "opencl:0/tensor/global.texture") == (
        1,
        8192 if "scoped" in run.stdout else 2 * MIB,
    )


@pytest.mark.parametrize("runtime", given("TVMEM_TEST_CUDA_RUNTIMES"), ids=str)
def test_cuda(driver, runtime):
    check_device(driver, runtime, "cuda", 2)


def test_cuda_on_the_stand_in_driver(driver, cuda_driver):
    check_device(driver, CURRENT, "cuda", 2, cuda_driver)


@pytest.mark.arm
@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_a_static_stripped_runtime(build, static_runtime, kind, allocator):
    # Without a version script the linker would export what the library could interpose.
    program = build(
        f"embedded{kind}",
        "embedded.cc",
        kind,
        *static_runtime,
        f"-Wl,--version-script={WORKLOADS / 'hidden.map'}",
    )
    assert "DeviceAPI" not in execute("nm", "-D", program.with_suffix("")).stdout
    assert "rtti-scan" in check_embedded([program], 1, allocator).report["hooks"]


@pytest.mark.arm
@pytest.mark.parametrize("opened", ["local", "deep"])
def test_a_runtime_hidden_in_a_library_loaded_later(
    build, static_runtime, loader, opened, allocator
):
    library = build(
        "hidden.so",
        "embedded.cc",
        "-DLIBRARY",
        *static_runtime,
        f"-Wl,--version-script={WORKLOADS / 'hidden.map'}",
    )
    assert "rtti-scan" in check_embedded([loader, opened, library], 2, allocator).report["hooks"]


@pytest.mark.parametrize(
    "other", WHEELS[1:] + given("TVMEM_TEST_RUNTIMES"), ids=lambda path: str(path)[-48:]
)
def test_two_runtimes_are_both_followed(driver, other, allocator):
    for pair in [[renamed_copy(CURRENT, "a"), other], [other, renamed_copy(CURRENT, "a")]]:
        command = [driver[0], "pair", *pair]
        execute(*command, env=library_path(other))
        run = profile(*command, flags=["--allocator", allocator], env=library_path(other))
        assert figures(run, TENSOR) == (4, 8 * MIB)
        assert "more than one TVM runtime" in one(run.report["warnings"])


@pytest.mark.arm
def test_the_old_layout_and_other_devices_on_a_stand_in(build, loader, allocator):
    command = [loader, "local", build("standin.so", "standin_runtime.cc")]
    alone = execute(*command).stdout
    run = profile(*command, flags=["--allocator", allocator])
    assert run.stdout == (alone if allocator == "tvm" else alone.replace("own alloc\n", ""))
    assert figures(run, TENSOR) == (4, 7000 + 8192)
    assert figures(run, "opencl:0/tensor/global") == (2, 100)
    assert figures(run, "opencl:1/tensor/global") == (2, 200)
    assert figures(run, "opencl:0/tensor/global.texture") == (2, 8192)
    assert run.totals["peak_bytes"] == 7000 + 8192
    assert [device["peak_bytes"] for device in run.report["devices"]] == [8292, 200]


def test_a_stand_in_for_the_c_runtime_is_routed_directly(build, loader, allocator):
    run = profile(
        loader,
        "local",
        build("standin_c.so", "standin_c_runtime.c"),
        flags=["--allocator", allocator],
    )
    assert run.stdout.count("own alloc") == (4 if allocator == "tvm" else 0)
    assert figures(run, TENSOR) == (4, 7000 + 8192)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_stand_in_with_an_unknown_layout_is_left_alone(build, loader, hidden):
    flags = [f"-Wl,--version-script={WORKLOADS / 'hidden.map'}"] * hidden
    command = [
        loader,
        "local",
        build(f"standin_unknown_{hidden}.so", "standin_runtime.cc", "-DUNKNOWN_LAYOUT", *flags),
    ]
    run = profile(*command, flags=["--limit", "1K"])  # which no hook is there to enforce
    assert run.stdout == execute(*command).stdout
    assert run.kinds == []
    assert run.stderr.count("unknown layout") == 1
    assert "no hook attached" in run.stderr
    assert run.report["hooks"] == ["host"]
    assert "no hook attached" in tvmem("check", "--max-peak", "1G", "run.ledger", status=2).stderr
