"""Each way of installing, from a copy of the sources that is gone by the time tvmem runs."""

import shutil
import sys
from pathlib import Path

import pytest

from support import execute, one, python_case
from wheel_paths import ROOT


@pytest.fixture
def sources():
    for name in ["shim", "src", "scripts", "tests", "docs"]:
        shutil.copytree(ROOT / name, Path("sources", name))
    for name in ["meson.build", "meson_options.txt", "pyproject.toml", "README.md"]:
        shutil.copy(ROOT / name, "sources")
    for command in [
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "test"],
    ]:
        execute("git", "-C", "sources", *command)
    return Path("sources").resolve()


def check_installed(prefix, libraries):
    shutil.rmtree("sources")
    tool = prefix / "bin/tvmem"
    library = execute(tool, "--library").stdout.strip()
    assert library.startswith(str(prefix))
    program = python_case(libraries, "what_is_my_peak")
    for done in [
        execute(tool, "run", "--", *program),
        execute(*program, env={"LD_PRELOAD": library}),
    ]:
        assert "peak 12.0 MiB" in done.stderr and "layer: cpu:0/workspace/global" in done.stderr
    assert "TVMEM_LIMIT" in (prefix / "share/man/man1/tvmem.1").read_text()


def test_meson_install(sources, libraries):
    prefix = Path("prefix").resolve()
    execute("meson", "setup", sources / "build", sources, f"--prefix={prefix}")
    execute("meson", "install", "-C", sources / "build", timeout=900)
    check_installed(prefix, libraries)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_install(sources, libraries, way):
    prefix = Path("venv").resolve()
    execute(sys.executable, "-m", "venv", prefix)
    package = f"git+file://{sources}"
    if way == "wheel":
        execute(prefix / "bin/pip", "wheel", sources, timeout=900)
        package = one(Path().glob("tvmem-*.whl"))
    execute(prefix / "bin/pip", "install", package, timeout=900)
    check_installed(prefix, libraries)
