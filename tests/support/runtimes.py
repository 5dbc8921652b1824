"""The builds of TVM's runtime that the tests drive."""

import os
from pathlib import Path

from support import MIB, STORAGE, TENSOR, WORKSPACE, execute, profile
from wheel_paths import ARM, PACKAGES, ROOT

CURRENT = PACKAGES / "tvm/lib/libtvm_runtime.so"
OLDER = [
    line.split()[0].split("==")[1]
    for line in (ROOT / "scripts/requirements/older-wheels.txt").read_text().splitlines()
    if line[0] != "#"
]
WHEELS = [
    CURRENT,
    *(ROOT / f".cache/wheels/{version}/tvm/lib/libtvm_runtime.so" for version in OLDER if not ARM),
]


def library_path(runtime, *more):
    """A wheel's runtime finds libtvm_ffi.so only once Python has loaded it."""
    given_before = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    folders = [runtime.parent / "../../tvm_ffi/lib", *more, *given_before]
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def figures(run, scope):
    found = run.scope(scope)
    assert found["frees"] == found["allocations"]
    return found["allocations"], found["peak_bytes"]


def check_embedded(command, rounds, allocator):
    assert execute(*command).stdout == "pool keeps 10\n" * rounds
    run = profile(*command, flags=["--allocator", allocator])
    assert run.stdout == f"pool keeps {10 if allocator == 'tvm' else 0}\n" * rounds
    assert figures(run, TENSOR) == (rounds, 2 * MIB)
    assert figures(run, STORAGE) == (4 * rounds, 4 * MIB)
    assert figures(run, WORKSPACE) == (rounds, 3 * MIB)
    assert run.report["warnings"] == []
    return run


def renamed_copy(runtime, letter):
    """Copies a runtime under a new name, since the loader opens each name only once."""
    for path in [runtime, runtime.parent / "../../tvm_ffi/lib/libtvm_ffi.so"]:
        content = path.read_bytes()
        for name in [b"libtvm_ffi.so\0", b"libtvm_runtime.so\0"]:
            content = content.replace(name, letter.encode() + name[1:])
        Path(letter + path.name[1:]).write_bytes(content)
    return Path(letter + runtime.name[1:]).resolve()
