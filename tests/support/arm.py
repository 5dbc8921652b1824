"""With TVMEM_TEST_ARM set, the workloads are built for AArch64 and run under emulation.

The tool stays this machine's, so every test also reads a ledger of another processor.
"""

import shlex

from wheel_paths import ARM, ROOT

EMULATE = ROOT / "scripts/emulate"
BUILD = ROOT / "build/arm"


def cross_compiler(name):
    root = ARM / "root"
    libraries = [root / folder / "aarch64-linux-gnu" for folder in ["usr/lib", "lib"]]
    search = [f"-Wl,-rpath-link={folder}" for folder in libraries]
    # With the loader's real path, reports can name its frames.
    loader = f"-Wl,--dynamic-linker={root}/lib/ld-linux-aarch64.so.1"
    return [f"aarch64-linux-gnu-{name}", f"--sysroot={root}", f"-B{libraries[0]}", *search, loader]


def launcher(program):
    """A script that a test can start as if it were the program."""
    return program.with_name(program.name + ".sh")


def write_launcher(program):
    script = launcher(program)
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [EMULATE, program]))} "$@"\n')
    script.chmod(0o755)
