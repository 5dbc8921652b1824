"""Releases of tvm-ffi that are yet to come, and what the ledger says of its kernels and devices."""

import sys

import pytest

from support import MIB, TENSOR, WORKLOADS, WORKSPACE, one, profile, tvmem
from support.harm import program, unharmed
from support.runtimes import CURRENT, renamed_copy

HIDDEN = f"-Wl,--version-script={WORKLOADS / 'hidden.map'}"


def on_stand_in(build, loader, variant):
    library = build(f"standin_ffi_{variant}.so", "standin_ffi.cc", f"-D{variant}")
    run = unharmed(loader, "local", library)
    assert run.stdout.count("the kernel got 0 arguments\n0 functions are left\n") == 2
    return run


@pytest.mark.arm
@pytest.mark.parametrize("variant", ["POINTER", "CELL"])
def test_a_stand_in_for_a_later_release_has_its_kernels_wrapped(build, loader, variant):
    run = on_stand_in(build, loader, variant)
    assert "operators" in run.report["hooks"]
    assert (run.totals["kernel_calls"], run.report["warnings"]) == (2, [])


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        ("FLAGGED", "unknown form"),
        ("DESTRUCTOR", "unknown layout"),
        ("NEW_METHOD", "unknown layout"),
        ("REFUSES", "did not make a wrapper"),
    ],
)
def test_a_stand_in_that_cannot_be_wrapped_is_left_alone(build, loader, variant, reason):
    run = on_stand_in(build, loader, variant)
    assert "operators" not in run.report["hooks"]
    assert reason in one(run.report["warnings"])
    assert run.totals["kernel_calls"] == 0


def test_a_program_that_runs_no_kernel_has_the_hook(linked):
    run = profile(linked, "owner")
    assert run.totals["kernel_calls"] == 0
    assert "operators" in run.report["hooks"]


def python_after(library, code):
    return [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r})\n{code}"]


def beside_real_tvm(libraries, other):
    """A real kernel runs and is wrapped. The other library is only loaded."""
    code = f"""
import numpy, tvm
x = tvm.runtime.tensor(numpy.zeros(4, "float32"))
tvm.runtime.load_module("{libraries}/kernels.so")["takes_3m"](x, x)
"""
    run = profile(*python_after(other, code), env={"TVM_USE_RUNTIME_LIB": 1})
    assert run.totals["kernel_calls"] == 1
    return run


def test_a_stand_in_for_a_hidden_tvm_ffi_takes_the_hook_away(build, libraries):
    hidden = build("standin_ffi_hidden.so", "standin_ffi.cc", HIDDEN, "-Wl,-u,posix_memalign")
    run = beside_real_tvm(libraries, hidden)
    assert "operators" not in run.report["hooks"]
    assert "does not export" in one(run.report["warnings"])


def test_a_stand_in_for_an_old_runtime_takes_the_hook_away(build, libraries):
    run = beside_real_tvm(libraries, build("standin.so", "standin_runtime.cc"))
    assert "operators" not in run.report["hooks"]


def test_a_stand_in_with_an_unknown_layout_beside_real_tvm_cannot_pass(build, libraries):
    unknown = build("standin_unknown_True.so", "standin_runtime.cc", "-DUNKNOWN_LAYOUT", HIDDEN)
    assert "unknown layout" in beside_real_tvm(libraries, unknown).stderr
    assert "no hook attached" in tvmem("check", "--max-peak", "1G", "run.ledger", status=2).stderr


def test_a_second_runtime_has_its_jit_and_its_gpu_followed(cuda_driver):
    """time_evaluator looks its kernel up by the vtable alone."""
    code = """
import tvm
from tvm import te
a = te.placeholder((1 << 18,))
b = te.compute(a.shape, lambda i: a[i] + 1)
c = te.compute(a.shape, lambda i: b[i] * b[0] + b[(1 << 18) - 1 - i])
built = tvm.compile(te.create_prim_func([a, c]).with_attr("global_symbol", "flip"), "llvm").jit()
x, y = (tvm.runtime.empty(a.shape, "float32") for _ in "xy")
built.time_evaluator("flip", tvm.cpu(), number=1)(x, y)
kept = tvm.runtime.empty((4 << 20,), "uint8", tvm.cuda(0))
"""
    command = python_after(renamed_copy(CURRENT, "a"), code)
    run = profile(*command, env={"LD_LIBRARY_PATH": f".:{cuda_driver}"})
    assert run.scope(TENSOR)["peak_bytes"] == 2 * MIB
    assert {site["operator"] for site in run.sites(scope=WORKSPACE)} == {"flip"}
    assert run.scope("cuda:0/tensor/global")["peak_bytes"] == 4 * MIB
    assert "operators" in run.report["hooks"]


@pytest.mark.arm
def test_a_kernel_that_throws_ends_a_call(build, libraries):
    run = unharmed(program(build, "callers"), "failures", libraries / "kernels.so")
    assert run.stdout == "300\n"
    assert (run.totals["kernel_calls"], run.totals["calls"]) == (300, 300)
    assert "leak" in run.kinds
