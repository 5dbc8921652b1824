"""What the test_harm_* files share: builds of their workloads, and runs beside stock TVM."""

import sys

import pytest

import wheel_paths
from support import WORKLOADS, execute, line_of, profile

LIBCXX = wheel_paths.ROOT / ".cache/libcxx"
HANG_SECONDS = 20
NOT_PERMITTED = 77  # a workload's status when the machine refuses what it needs


def program(build, name, variant="", *link_flags):
    """Compiles NAME.cc once, and links each variant of it to the wheel's runtime."""
    compiled = build(f"{name}.o", f"{name}.cc", "-c", *wheel_paths.COMPILE_FLAGS)
    libraries = [*wheel_paths.LINK_FLAGS, *wheel_paths.RUNTIME_LIBRARIES]
    return build(name + variant, compiled, "-Wl,-z,now", *link_flags, *libraries)


def own_runtime(build, library):
    """own_runtime.cc with the wheel's runtime sources, and workspace aligned to 1024 bytes.

    The library is "libc++", with LLVM's unwinder, or "static", for private copies of GCC's.
    """
    if library == "static":
        flags = ["-static-libgcc", "-static-libstdc++"]
    elif LIBCXX.exists():
        flags = [
            *["-nostdinc++", f"-isystem{LIBCXX}/include/c++/v1", "-nodefaultlibs"],
            *[f"-L{LIBCXX}/lib", f"-Wl,--disable-new-dtags,-rpath,{LIBCXX}/lib"],
            *["-l:libc++.so.1", "-l:libc++abi.so.1", "-l:libunwind.so.1", "-lm", "-lc", "-lgcc"],
        ]
    else:
        pytest.skip("libc++ is not in .cache")
    names = ["device_api", "cpu_device_api", "workspace_pool", "logging", "memory/memory_manager"]
    return build(
        f"own_runtime_{library}",
        "own_runtime.cc",
        *(f"-include{wheel_paths.PACKAGES}/tvm/src/runtime/{name}.cc" for name in names),
        *["-g0", "-w", "-DTVM_KALLOC_ALIGNMENT=1024", "-ffunction-sections", "-Wl,--gc-sections"],
        f"-Wl,--version-script={WORKLOADS / 'hidden.map'}",
        *wheel_paths.COMPILE_FLAGS,
        *wheel_paths.LINK_FLAGS,
        *flags,
        "-ltvm_ffi",
    )


def any_python(bridge, *case, python=sys.executable):
    return [python, WORKLOADS / "any_python.py", bridge, *case]


def line_in(file, mark):
    return f"{WORKLOADS / file}:{line_of(file, mark)}"


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def allocators(pair):
    return {"TVMEM_ALLOCATOR": pair[0], "TVMEM_WORKSPACE": pair[1]}


def unharmed(*command, flags=(), seconds=HANG_SECONDS, **options):
    """Profiles a program, which must end well and print what it prints on stock TVM."""
    command = ["timeout", "--signal=KILL", seconds, *command]
    stock = execute(*command, **options)
    run = profile(*command, flags=flags, **options)
    assert run.stdout == stock.stdout
    return run
