"""The record is never silently wrong or missing."""

import sys
import sysconfig
from pathlib import Path

import pytest

from support import MIB, WORKLOADS, Library, execute, profile, tvmem
from support.harm import any_python, line_in, program, unharmed
from support.runtimes import check_embedded
from wheel_paths import COMPILE_FLAGS

pytestmark = pytest.mark.usefixtures("either_library")


def test_sites_are_recorded_again_once_descriptors_are_free(bridge):
    site = unharmed(*any_python(bridge, "descriptors_run_out")).site(largest_bytes=1000)
    assert (site["overflow"], site["python_line"]) == (False, line_in("any_python.py", "recovered"))


def test_a_kernel_that_has_returned_is_not_charged_after_greenlets(libraries):
    pytest.importorskip("greenlet")
    command = [sys.executable, WORKLOADS / "callbacks.py", "greenlets", libraries / "kernels.so"]
    run = unharmed(*command, seconds=120)
    assert run.totals["kernel_calls"] == 2
    assert run.site(python_line=line_in("callbacks.py", "later"))["operator"] is None


@pytest.mark.parametrize("name", ["PyUnicode_Type", "PyCode_Type"])
def test_python_lines_in_a_host_that_has_its_own_copy_of_a_type(build, bridge, name):
    folder, file = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    if ".so" not in file or not Path(folder, file).exists():
        pytest.skip("this Python has no shared library")
    flags = [f"-DTYPE={name}", "-fno-pie", "-no-pie", Path(folder, file), f"-Wl,-rpath,{folder}"]
    host = build(f"python_host_{name}", "python_host.c", *flags)
    relocations = execute("readelf", "-rW", host).stdout.splitlines()
    assert any("_COPY" in line and name in line for line in relocations)
    run = unharmed(*any_python(bridge, "one_line", python=host))
    assert run.site(largest_bytes=1000)["python_line"] == line_in("any_python.py", "line")


@pytest.mark.parametrize("kind", ["static", "hidden"])
def test_a_runtime_linked_by_mold(build, static_runtime, loader, need, kind):
    need("mold")
    compiled = build("embedded.o", "embedded.cc", "-c", "-fPIC", *COMPILE_FLAGS)
    flags = [*static_runtime, "-fuse-ld=mold", f"-Wl,--version-script={WORKLOADS / 'hidden.map'}"]
    if kind == "static":
        run = check_embedded([build("embedded_mold", compiled, *flags)], 1, "jemalloc")
    else:
        library = build("hidden_mold.so", compiled, *flags)
        run = check_embedded([loader, "local", library], 2, "jemalloc")
    assert "rtti-scan" in run.report["hooks"]


@pytest.mark.parametrize("count", [400, 4000])
def test_rss_is_known_with_many_supplementary_groups(build, count):
    groups = range(1_000_000_000, 1_000_000_000 + count)
    try:
        execute("true", extra_groups=groups)
    except OSError:
        pytest.skip("this user may not set groups")
    run = profile(program(build, "confined"), "resident", extra_groups=groups)
    assert run.totals["peak_rss_bytes"] == pytest.approx(int(run.stdout), abs=4 * MIB)


def test_every_warning_reaches_the_report(build):
    run = unharmed(program(build, "confined"), "many_devices", 41)
    without = [scope["device"] for scope in run.report["scopes"] if scope["arena"] is None]
    assert len(without) > 16
    for device in without:
        text = f"no room for an arena on {device};"
        assert sum(text in warning for warning in run.report["warnings"]) == 1
        assert text in run.stderr


def test_a_run_is_reported_after_its_ledger_was_deleted(bridge):
    allocate = f"import ctypes, os; ctypes.CDLL({str(bridge)!r}).allocate(3 << 20)"
    script = f"{allocate}; os.remove('run.ledger')"
    done = tvmem("run", "-o", "run.ledger", *Library.flags, "--", sys.executable, "-c", script)
    assert "peak 3.0 MiB" in done.stderr


def test_a_stack_without_room_is_not_taken_for_another(bridge):
    """Less the frame whose name has no room, the second stack is the first."""
    script = f"""import ctypes
allocate = ctypes.CDLL({str(bridge)!r}).allocate
for call in [allocate, lambda size: allocate(size)]: call(1000)
"""
    run = profile(sys.executable, "-c", script, flags=["--sites", "1"])
    assert [site["allocations"] for site in run.sites(overflow=False)] == [1]
    assert run.site(overflow=True)["allocations"] == 1
