"""Large JSON reports open, and those past the limits are refused."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import KIB, MIB, SAMPLES, TVMEM, execute, tvmem

SITES = 65536
LIMIT = 512 * MIB
TOO_LARGE = "too large for a JSON report (over 512 MiB)"

# A child's ru_maxrss starts at its parent's RSS, so a small Python stands in for pytest.
MEASURE = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def peak_rss(*arguments, status=0):
    done = execute(sys.executable, "-S", "-c", MEASURE, TVMEM, *arguments, status=status)
    return int(done.stdout) * KIB


def make_site(template, number, depth, scale):
    """Each site has a frame, a name and a size of its own, and shares its callers with others."""
    callers = [f"caller{level}_{number >> level & 255}" for level in range(1, depth)]
    size = scale * (SITES - number)
    counts = {"allocations": 1, "bytes_at_peak": size, "live_bytes": size, "largest_bytes": size}
    return (
        template
        | counts
        | {
            "location": f"layer{number} (model.py:{number})",
            "python_line": f"/app/model.py:{number}",
            "frames": [
                {"function": name, "file": "/app/model.py", "line": 7, "module": None}
                for name in [f"layer{number}", *callers]
            ],
            "threads": [{"name": "main 1"} | counts],
        }
    )


def write_report(path, scale):
    separators = (",", ":")
    report = json.loads((SAMPLES / "v1.json").read_text())
    template = report.pop("sites")[0]
    report["totals"]["peak_bytes"] *= scale
    with path.open("w") as out:
        out.write(json.dumps(report, separators=separators)[:-1] + ',"sites":[')
        for number in range(SITES):
            site = json.dumps(make_site(template, number, 1, scale), separators=separators)
            out.write(f",{site}" if number else site)
        out.write("]}")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Two reports that differ at every site. Minified, they take the most memory for their size."""
    directory = tmp_path_factory.mktemp("large")
    paths = [directory / "before.json", directory / "after.json"]
    for scale, path in enumerate(paths, 1):
        write_report(path, scale)
    yield paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("kind", ["text", "html", "pprof", "folded"])
def test_a_report_with_the_most_sites_opens(reports, kind):
    tvmem("report", "--format", kind, "-o", "shown", reports[0])
    assert Path("shown").stat().st_size > 0


def test_a_report_with_the_most_sites_is_written_back_whole(reports):
    written = tvmem("report", "--format", "json", reports[0]).stdout
    assert json.loads(written) == json.loads(reports[0].read_text())


def test_two_reports_with_the_most_sites_are_compared(reports):
    assert len(json.loads(tvmem("diff", "--format", "json", *reports).stdout)["sites"]) == SITES
    tvmem("check", "--baseline", *reports, status=1)


def test_sites_that_all_look_alike_are_told_apart():
    report = json.loads((SAMPLES / "v1.json").read_text())
    report["sites"] = [
        make_site(report["sites"][0], number, 8, 1) | {"location": "helper"}
        for number in range(SITES)
    ]
    Path("alike").write_text(json.dumps(report))
    options = ["report", "--format", "json", "--top", "0", "alike"]
    assert len({group["name"] for group in json.loads(tvmem(*options).stdout)["groups"]}) == SITES


def test_a_file_past_the_limit_is_refused_unread():
    """Were the file read, its NUL bytes would be the cause that is named."""
    Path("sparse").write_text("{")
    os.truncate("sparse", LIMIT)
    assert TOO_LARGE not in tvmem("report", "sparse", status=2).stderr
    os.truncate("sparse", LIMIT + 1)
    assert TOO_LARGE in tvmem("report", "sparse", status=2).stderr


def test_an_endless_pipe_is_refused():
    script = '{ echo "{"; yes "$1"; } | "$0" report -'
    assert TOO_LARGE in execute("sh", "-c", script, TVMEM, " " * 1000, status=2).stderr


def test_an_endless_pipe_of_values_is_refused_unparsed():
    script = '{ echo \'{"x": [\'; yes 1,; } | "$0" report -'
    assert TOO_LARGE in execute("sh", "-c", script, TVMEM, status=2).stderr


def test_a_file_of_brackets_is_refused_in_bounded_memory():
    """Parsed whole, it would take 900 MiB."""
    start = json.dumps(json.loads((SAMPLES / "v1.json").read_text()))[:-1]
    Path("huge").write_text(start + ', "x": {"y": [' + "{}," * 4_000_000 + "{}]}}")
    assert peak_rss("check", "--max-peak", "1G", "huge", status=2) < 400 * MIB
    assert "too finely divided" in tvmem("report", "huge", status=2).stderr


def test_a_site_with_the_most_threads_is_not_too_large():
    report = json.loads((SAMPLES / "v1.json").read_text())
    report["sites"][0]["threads"] *= SITES
    Path("threads").write_text(json.dumps(report))
    tvmem("report", "threads")
