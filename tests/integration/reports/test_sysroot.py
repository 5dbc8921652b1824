"""Names come from the very binaries that ran, wherever a copy of them now lies."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import execute, one, profile, tvmem
from support.harm import functions


@pytest.fixture
def moved(conditions):
    """The path of a program that has left run.ledger, and is now the file `program`."""
    path = Path("board/bin/app").resolve()
    path.parent.mkdir(parents=True)
    shutil.copy(conditions, path)
    profile(path, "plain")
    path.rename("program")
    return path


def report(*flags):
    return json.loads(tvmem("report", "--format", "json", *flags, "run.ledger").stdout)


def is_named(shown):
    named = all("main" in functions(site) for site in shown["sites"])
    assert named == (shown["warnings"] == [])
    return named


def place(target):
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy2("program", target)


def test_a_binary_is_found_under_its_path_or_its_name(moved):
    assert not is_named(report())
    place(f"tree/{moved}")
    place("flat/app")
    assert is_named(report("--sysroot", "tree"))
    assert is_named(report("--sysroot", "flat"))


def test_an_absolute_link_stays_in_the_sysroot(moved):
    link = place(f"tree/{moved}")
    link.unlink()
    link.symlink_to("/opt/app.1")
    place("tree/opt/app.1")
    assert is_named(report("--sysroot", "tree"))


def test_an_absolute_link_to_a_folder_stays_there_too(moved):
    link = Path(f"tree/{moved.parent}")
    link.parent.mkdir(parents=True)
    link.symlink_to("/opt/current")
    place("tree/opt/3/app")
    Path("tree/opt/current").symlink_to("3")
    assert is_named(report("--sysroot", "tree"))


def test_another_build_gives_no_names(moved, linked):
    shutil.copy(linked, place("flat/app"))
    assert "in the sysroot is of another build" in one(report("--sysroot", "flat")["warnings"])


def test_a_rebuilt_binary_gives_no_names(moved, linked):
    shutil.copy(linked, moved)
    assert "has changed since the run" in one(report()["warnings"])


def test_debug_files_in_the_sysroot_give_lines(moved):
    build_id = execute("readelf", "-n", "program").stdout.split("Build ID: ")[1].split()[0]
    place(f"tree/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    execute("strip", place("tree/app"))
    frames = report("--sysroot", "tree")["sites"][0]["frames"]
    assert one(frame for frame in frames if frame["function"] == "main")["line"] > 0


def test_a_copy_without_a_build_id_must_have_the_size_and_the_time(conditions):
    execute("objcopy", "--remove-section=.note.gnu.build-id", conditions, "app")
    profile(Path("app").resolve(), "plain")
    Path("app").rename("program")
    copy = place("flat/app")
    seconds = int(copy.stat().st_mtime)
    for time, named in [(seconds, True), (seconds + 1, False)]:
        os.utime(copy, (time, time))
        assert is_named(report("--sysroot", "flat")) == named


def test_diff_and_check_take_a_sysroot_too(moved, conditions):
    place("flat/app")
    profile(conditions, "sites", 2, out="other.ledger")
    for verb, status in [(["diff", "other.ledger"], 0), (["check", "--max-peak", "1K"], 1)]:
        assert "app+0x" in tvmem(*verb, "run.ledger", status=status).stdout
        shown = tvmem(*verb, "--sysroot", "flat", "run.ledger", status=status).stdout
        assert "app+0x" not in shown


@pytest.mark.parametrize(
    ("given", "cause"), [("absent", "No such"), ("program", "Not a directory")]
)
def test_a_sysroot_must_be_a_directory(moved, given, cause):
    assert cause in tvmem("report", "--sysroot", given, "run.ledger", status=2).stderr


def test_a_program_that_the_loader_was_asked_to_start(conditions):
    loader = execute("readelf", "-l", conditions).stdout.split("interpreter: ")[1].split("]")[0]
    assert is_named(profile(loader, conditions, "plain").report)
