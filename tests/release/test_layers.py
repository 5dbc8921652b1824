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
        ("src/common/base/log.c", '"ledger/write/writer.h"', "lies above it"),
        ("src/common/base/log.c", "<ledger/write/writer.h>", "lies above it"),
        ("src/common/os/os.c", '"../../preload/state/thread.h"', "lies above it"),
        ("shim/abi/layout.c", '"hooks/device.h"', "lies above it"),
        (
            "src/preload/track/uses.c",
            '"preload/stats/internal/site_table.h"',
            "internal to src/preload/stats",
        ),
        ("src/preload/state/scopes.c", '"preload/state/thread.h"', "ring"),
        ("shim/hooks/originals.c", '"inspect.h"', "ring"),
        ("src/preload/unwind/stack.c", '"src/preload/stats/events.h"', "lies above it"),
        ("src/preload/state/scopes.c", '"./thread.h"', "ring"),
        ("src/tool/load.c", '"preload/state/thread.h"', "the other program"),
        ("shim/hooks/start.c", '"tool/load.h"', "the other program"),
        ("src/preload/state/thread.c", '"ledger/read/reader.h"', "the other program"),
        ("src/common/base/log.c", "SOME_MACRO", "no file of the project's"),
        ("src/core/new.c", '"common/base/base.h"', "in no layer"),
    ],
)
def test_a_wrong_include_fails(file, header, complaint):
    Path(file).parent.mkdir(exist_ok=True)
    with open(file, "a") as source:
        print(f"#include {header}", file=source)
    said = execute(CHECK, ".", status=1).stderr
    assert complaint in said and file.removesuffix(".c") in said


@pytest.mark.parametrize(
    ("folder", "complaint"),
    [("src/api", "in a ring"), ("shim/abi", "src/api/a.c uses shim/abi/b.c")],
)
def test_a_call_without_an_include_fails(folder, complaint):
    Path("src/api/a.c").write_text("int b(void); int main(void) { return b(); }")
    Path(f"{folder}/b.c").write_text("int main(void); int b(void) { return main(); }")
    stem = folder.replace("/", "_")
    Path("build").mkdir()
    Path("build/build.ninja").write_text(
        "rule compile\n  command = gcc -c $in -o $out\n"
        "rule link\n  command = gcc $in -o $out\n"
        "build src_api_a.c.o: compile ../src/api/a.c\n"
        f"build {stem}_b.c.o: compile ../{folder}/b.c\n"
        f"build tvmem: link src_api_a.c.o {stem}_b.c.o\n"
    )
    execute("ninja", "-C", "build")
    assert complaint in execute(CHECK, ".", status=1).stderr
