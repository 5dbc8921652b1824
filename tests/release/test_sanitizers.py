"""The real library, built with sanitizers, on real TVM.

TVM and Python are not built with them. AddressSanitizer and UBSan still check every access of the
library's. ThreadSanitizer cannot see how TVM's pool and tvm-ffi order their threads, so it gets the
programs whose threads use neither.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import (
    PAIRS,
    WORKLOADS,
    assert_adds_up,
    execute,
    ledgers,
    one,
    python_case,
    read,
)
from support.harm import allocators, any_python, program
from support.pythons import SCRIPT, VERSIONS, find_python
from support.runtimes import WHEELS, library_path
from wheel_paths import ROOT

FOUND = 66
OPTIONS = {
    # Python and TVM leave blocks at exit, and the tests ask for sizes that no malloc grants.
    "ASAN_OPTIONS": f"exitcode={FOUND}:detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"exitcode={FOUND}:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": f"exitcode={FOUND}:halt_on_error=1:allocator_may_return_null=1",
}


@dataclass
class Sanitized:
    preload: str

    def execute(self, *command, env=None, **options):
        """Some kernels' address randomization leaves no room for the shadow memory."""
        variables = OPTIONS | {"LD_PRELOAD": self.preload, "TVMEM_REPORT": "none"} | (env or {})
        settings = [f"{name}={value}" for name, value in variables.items()]
        return execute("setarch", "-R", "env", *settings, *command, **options)

    def check(self, *command, **options):
        """Returns the sites of every process."""
        done = self.execute(*command, **options)
        assert "Sanitizer:" not in done.stderr.replace("WARNING: AddressSanitizer", "")
        reports = [read(path) for path in ledgers()]
        for report in reports:
            assert_adds_up(report)
        assert any(report["totals"]["allocations"] for report in reports)
        return [site for report in reports for site in report["sites"]]


def sanitized(build, sanitizers, runtime):
    folder = ROOT / "build" / sanitizers.split(",")[0]
    if not (folder / "build.ninja").exists():
        options = ["-Dwerror=true", "-Dtests=true", "-Dassertions=true", "-Doptimization=1"]
        execute("meson", "setup", folder, ROOT, *options, f"-Db_sanitize={sanitizers}")
    execute("ninja", "-C", folder, "libtvmem.so", timeout=900)
    flags = ["-nostartfiles", "-Wl,-z,initfirst", f"-DSTART=__{runtime}_init"]
    libraries = [
        execute("gcc", f"-print-file-name=lib{runtime}.so").stdout.strip(),
        "libstdc++.so.6",  # the sanitizer looks for __cxa_throw only as it starts
        build(f"{runtime}_start.so", "sanitizer_start.c", *flags),
        folder / "libtvmem.so",
    ]
    return Sanitized(" ".join(map(str, libraries)))


@pytest.fixture(scope="module")
def address(build):
    return sanitized(build, "address,undefined", "asan")


@pytest.fixture(scope="module")
def thread(build):
    return sanitized(build, "thread", "tsan")


@pytest.fixture(scope="module")
def races(build):
    return program(build, "races")


def test_a_bad_read_in_a_hook_is_found(address, races):
    report = address.execute(races, "freed_shape", status=FOUND).stderr
    assert "heap-use-after-free" in report and "hook_scoped" in report


def test_a_race_in_a_hook_is_found(thread, races):
    report = thread.execute(races, "shared_shape", status=FOUND).stderr
    assert "data race" in report and "hook_scoped" in report


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_busy_threads_in_every_allocator(request, races, libraries, sanitizer, pair):
    env = allocators(pair) | {"TVMEM_SITES": 24}
    sites = request.getfixturevalue(sanitizer).check(races, "busy", libraries, env=env)
    assert any(site["overflow"] for site in sites)
    assert any(site["operator"] == "takes_3m" for site in sites)
    assert any(scope["arena"] for scope in read(one(ledgers()))["scopes"]) == (
        pair[1] not in ["tvm", "naive"]
    )


@pytest.mark.parametrize("case", ["counts", "errors", "alignment"])
def test_every_hook_from_cpp(address, linked, libraries, case):
    assert address.check(linked, case, libraries)


@pytest.mark.parametrize("runtime", WHEELS, ids=lambda path: path.parts[-4])
def test_each_wheel_loaded_late(address, build, runtime):
    command = [build("any_runtime", "any_runtime.c"), "local", runtime]
    kernel = build("any_kernel.so", "any_kernel.c")
    sites = address.check(*command, kernel, env=library_path(runtime))
    assert any(site["operator"] == "fused_scratch" for site in sites)


def test_every_kind_of_frame(address, build):
    frames = build("frames-fomit-frame-pointer.so", "frames.c", "-fomit-frame-pointer")
    sites = address.check(program(build, "stacks"), "frames", frames)
    assert any(frame["function"] == "over_aligned" for site in sites for frame in site["frames"])


def test_forks_and_unloaded_libraries(address, conditions, build):
    plugins = [build("plugin.so", "plugin.c"), build("plugin_wide.so", "plugin.c", "-DFRAME=4096")]
    address.check(conditions, "reload", *plugins)
    address.check(conditions, "fork_in_loader")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_python_frame_walker(request, bridge, sanitizer, version):
    """With PYTHONMALLOC, AddressSanitizer knows where each of Python's objects ends."""
    command = [Path(find_python(version)).resolve(), SCRIPT, bridge]
    sites = request.getfixturevalue(sanitizer).check(*command, env={"PYTHONMALLOC": "malloc"})
    assert sum(site["python_line"] is not None for site in sites) == len(sites) > 40


@pytest.mark.parametrize(
    "case", [["named", "jit"], ["errors"], ["serving_threads"], ["workers", "fork"]], ids=" ".join
)
def test_models_from_python(address, libraries, case):
    sites = address.check(*python_case(libraries, *case), env={"PYTHONMALLOC": "malloc"})
    assert any("cases.py" in (site["python_line"] or "") for site in sites)


def test_python_threads(address, bridge):
    assert address.check(*any_python(bridge, "empty_builtins"))


def test_greenlets(address, libraries):
    """greenlet copies whole frames, with the gaps that AddressSanitizer guards."""
    pytest.importorskip("greenlet")
    command = [sys.executable, WORKLOADS / "callbacks.py", "greenlets", libraries / "kernels.so"]
    assert address.check(
        *command, env={"ASAN_OPTIONS": f"{OPTIONS['ASAN_OPTIONS']}:replace_intrin=0"}
    )
