"""The check of the layers fails on a copy of the source that breaks them."""

import shutil
from pathlib import Path

import pytest

from support import execute
from wheel_paths import ROOT

CHECK = ROOT / "scripts/check-layers"


@pytest.fixture(autouse=True)
def source(own_directory):
    for folder in ["shim", "src"]:
        shutil.copytree(ROOT / folder, folder)
    execute(CHECK, ".")


@pytest.mark.parametrize(
    ("file", "header", "complaint"),
    [
        ("src/base/log.c", '"ledger/writer.h"', "lies above it"),
        ("src/base/log.c", "<ledger/writer.h>", "lies above it"),
        ("src/os/os.c", '"../runtime/thread.h"', "lies above it"),
        ("shim/abi/layout.c", '"hooks/patch.h"', "lies above it"),
        ("src/runtime/uses.c", '"stats/internal/account.h"', "internal to src/stats"),
        ("src/runtime/thread.c", '"runtime/scratch.h"', "ring"),
        ("shim/hooks/originals.c", '"inspect.h"', "ring"),
        ("src/capture/stack.c", '"src/stats/events.h"', "lies above it"),
        ("src/runtime/thread.c", '"./scratch.h"', "ring"),
        ("src/report/load.c", '"runtime/thread.h"', "the other program"),
        ("shim/hooks/start.c", '"report/load.h"', "the other program"),
        ("src/base/log.c", "SOME_MACRO", "no file of the project's"),
        ("src/core/new.c", '"base/base.h"', "in no layer"),
    ],
)
def test_a_wrong_include_fails(file, header, complaint):
    Path(file).parent.mkdir(exist_ok=True)
    with open(file, "a") as source:
        print(f"#include {header}", file=source)
    said = execute(CHECK, ".", status=1).stderr
    assert complaint in said and file.removesuffix(".c") in said


@pytest.mark.parametrize(
    ("folder", "complaint"), [("os", "in a ring"), ("stats", "src/os/a.c uses src/stats/b.c")]
)
def test_a_call_without_an_include_fails(folder, complaint):
    Path("src/os/a.c").write_text("int b(void); int main(void) { return b(); }")
    Path(f"src/{folder}/b.c").write_text("int main(void); int b(void) { return main(); }")
    Path("build").mkdir()
    Path("build/build.ninja").write_text(
        "rule compile\n  command = gcc -c $in -o $out\n"
        "rule link\n  command = gcc $in -o $out\n"
        "build src_os_a.c.o: compile ../src/os/a.c\n"
        f"build src_{folder}_b.c.o: compile ../src/{folder}/b.c\n"
        f"build tvmem: link src_os_a.c.o src_{folder}_b.c.o\n"
    )
    execute("ninja", "-C", "build")
    assert complaint in execute(CHECK, ".", status=1).stderr
