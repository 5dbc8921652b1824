"""Builds the workloads, once, into build/workloads; each test runs in an empty directory."""

import fcntl
import shutil
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import arm
import wheel_paths
from serving import Service
from simulated_gpu import SimulatedGpu
from support import HOST_SHIM, SHIM, WORKLOADS, Library, execute, profile, python_case

BUILT = (arm.BUILD if wheel_paths.ARM else wheel_paths.ROOT / "build") / "workloads"
WITH_RUNTIME = [*wheel_paths.COMPILE_FLAGS, *wheel_paths.LINK_FLAGS, *wheel_paths.RUNTIME_LIBRARIES]


collect_ignore = [] if wheel_paths.ARM else ["test_arm.py"]


def is_fresh(target, source):
    inputs = [source, WORKLOADS / "program.h", Path(__file__), wheel_paths.LIBRARY_DIRECTORIES[0]]
    return target.exists() and all(path.stat().st_mtime < target.stat().st_mtime for path in inputs)


@contextmanager
def making(target, source):
    """Gives whether the target must be made. Other test processes wait until it is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield not is_fresh(target, source)


@pytest.fixture(scope="session")
def build():
    def compile_(name, source, *flags):
        """The source is in tests/workloads unless its path is absolute."""
        target, source = BUILT / name, WORKLOADS / source
        driver = "gcc" if source.suffix == ".c" else "g++"
        compiler = [*(arm.cross_compiler(driver) if wheel_paths.ARM else [driver]), "-D_GNU_SOURCE"]
        emulated = wheel_paths.ARM and not target.suffix
        shared = ["-shared", "-fPIC"] if target.suffix == ".so" else []
        with making(target, source) as stale:
            if stale:
                execute(*compiler, "-O1", "-g", *shared, "-o", target, source, *flags, timeout=900)
                if emulated:
                    arm.write_launcher(target)
        return arm.launcher(target) if emulated else target

    return compile_


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def libraries():
    with making(BUILT / "models.so", WORKLOADS / "kernels.py") as stale:
        if stale:
            triple = ["aarch64-linux-gnu"] if wheel_paths.ARM else []
            execute(sys.executable, WORKLOADS / "kernels.py", BUILT, *triple)
    return BUILT


@pytest.fixture(scope="session")
def cuda_driver(build):
    """The folder of the stand-in, which is one library under two names."""
    version_script = f"-Wl,--version-script={WORKLOADS / 'standin_cuda.map'}"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcudart.so.13", version_script]
    runtime = build("cuda/libcudart.so.13", "standin_cuda.c", *flags)
    with suppress(FileExistsError):
        runtime.with_name("libcuda.so.1").symlink_to(runtime.name)
    return runtime.parent


@pytest.fixture(scope="session")
def gpu(cuda_driver):
    with making(BUILT / "gpu_models.so", WORKLOADS / "gpu_models.py") as stale:
        if stale:
            driver = {"LD_LIBRARY_PATH": cuda_driver}
            execute(sys.executable, WORKLOADS / "gpu_models.py", BUILT, env=driver)
    return SimulatedGpu(BUILT, cuda_driver)


@pytest.fixture(scope="session")
def linked(build):
    return build("linked", "linked.cc", *WITH_RUNTIME)


@pytest.fixture(scope="session")
def conditions(build):
    return build("conditions", "conditions.cc", *WITH_RUNTIME)


@pytest.fixture(scope="session")
def evidence(build):
    return build("evidence", "evidence.cc", *WITH_RUNTIME)


@pytest.fixture(scope="session")
def bridge(build):
    return build("python_bridge.so", "python_bridge.cc", *WITH_RUNTIME)


@pytest.fixture(scope="session")
def loader(build):
    return build("loader", "loader.c")


@pytest.fixture(params=["host_on", "host_off"])
def either_library(request, monkeypatch):
    """Runs a test with the host's memory recorded, and without."""
    setting = request.param.removeprefix("host_")
    monkeypatch.setattr(Library, "path", HOST_SHIM if setting == "on" else SHIM)
    monkeypatch.setattr(Library, "flags", ["--host", setting])


@pytest.fixture(params=["tvm", "jemalloc"])
def allocator(request):
    return request.param


@pytest.fixture
def case(libraries):
    """Profiles one function of workloads/cases.py."""

    def run(*arguments, allocator="jemalloc", flags=(), **options):
        flags = ["--allocator", allocator, *flags]
        return profile(*python_case(libraries, *arguments), flags=flags, **options)

    return run


@pytest.fixture
def serve(libraries):
    started = []

    def start(*flags, **options):
        started.append(Service(libraries, *flags, **options))
        return started[-1]

    yield start
    for service in started:
        service.runner.kill()


@pytest.fixture
def need():
    def find(program):
        return shutil.which(program) or pytest.skip(f"{program} is not installed")

    return find
