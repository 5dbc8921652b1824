"""Stored formats, exports, and the verbs that read them."""

import json
import os
import pty
import select
import struct
from pathlib import Path

import pytest

from support import (
    KIB,
    MIB,
    SAMPLES,
    SHIM,
    TVMEM,
    WORKSPACE,
    assert_adds_up,
    execute,
    profile,
    read,
    start,
    tvmem,
)
from support.ledger_file import DEVICE, SCOPE, SITE, TOTALS, Ledger, as_a_later_writer_might

SAMPLE = SAMPLES / "v1.json"
HOSTILE = "</script><img src=x onerror=alert(1)>;\033[2J\nx"


def as_stored(opened, stored):
    """Leaves out the keys that have been added since."""
    if isinstance(stored, dict):
        return {key: as_stored(opened[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [as_stored(*pair) for pair in zip(opened, stored, strict=True)]
    return opened


@pytest.mark.parametrize("name", ["v1.ledger", "v1.json", "v2.ledger"])
def test_a_stored_sample_opens_whole(name):
    """Beside each ledger lies the report that the tool of its day made of it."""
    stored = json.loads((SAMPLES / name).with_suffix(".json").read_text())
    opened = read(SAMPLES / name)
    for key in ["pid", "command", "allocator", "finished", "hooks", "totals", "scopes", "timeline"]:
        assert as_stored(opened[key], stored[key]) == stored[key]
    keys = [
        "scope",
        "operator",
        "python_line",
        "allocations",
        "bytes_at_peak",
        "live_bytes",
        "shape",
        "threads",
    ]
    sites = [{key: site[key] for key in keys} for site in stored["sites"]]
    assert as_stored(opened["sites"], sites) == sites
    assert [finding["kind"] for finding in opened["findings"]] == ["leak", "pool-growth"]


@pytest.mark.parametrize("name", ["v2-phases.ledger", "v2-phases.json"])
def test_stored_phases_and_tags_open_whole(name):
    stored = json.loads((SAMPLES / "v2-phases.json").read_text())
    opened = read(SAMPLES / name)
    for keys, kind in [
        (["name", "visits", "peak_bytes", "peak_rss_bytes", "growth_bytes", "scopes"], "phases"),
        (["tag", "phases"], "sites"),
    ]:
        items = [{key: item[key] for key in keys} for item in stored[kind]]
        assert as_stored(opened[kind], items) == items
    tvmem("check", "--phase", "answer", "--no-leaks", SAMPLES / name, status=1)
    tvmem("check", "--phase", "log", "--max-peak", "19M", SAMPLES / name)
    has_floor = name.endswith(".ledger")  # which an older JSON report lacks
    tvmem("check", "--phase", "log", "--no-leaks", SAMPLES / name, status=0 if has_floor else 2)


def test_a_phase_of_an_older_json_report_gains_no_figures_and_loses_no_keys():
    stored = json.loads((SAMPLES / "v2-phases.json").read_text())
    phase = next(phase for phase in stored["phases"] if phase["rss_peak"])
    assert "unwritten_bytes" not in phase["rss_peak"]
    phase["mood"] = "calm"
    Path("edited").write_text(json.dumps(stored))
    view = json.loads(tvmem("report", "--format=json", "--phase", phase["name"], "edited").stdout)
    assert view["phase"] == phase["name"] and view["rss_peak"] == phase["rss_peak"]
    assert view["phases"] == [phase | {"findings": view["findings"]}]


def without_symbols(report):
    """The binaries that a sample names are not here."""
    sites = [
        {key: value for key, value in site.items() if key not in ["frames", "location"]}
        for site in report["sites"]
    ]
    return {key: report[key] for key in ["totals", "scopes", "shapes", "timeline"]} | {
        "sites": sites,
        "phases": [{key: phase[key] for key in ["name", "totals"]} for phase in report["phases"]],
    }


@pytest.mark.parametrize("suffix", [".ledger", ".json"])
@pytest.mark.parametrize("name", ["v2-tab", "v2-mark", "v2-leases"])
def test_a_sample_with_lock_free_tensors_opens_whole(name, suffix):
    """Their writer counted small tensors in the `quick_` counters. samples/README.md has more."""
    stored = without_symbols(json.loads((SAMPLES / f"{name}.json").read_text()))
    assert as_stored(read(SAMPLES / f"{name}{suffix}"), stored) == stored


def test_a_killed_writers_lock_free_tensors_are_in_use():
    sites = [site for site in read(SAMPLES / "v2-tab.ledger")["sites"] if site["shape"] == [100]]
    counts = [(site["allocations"], site["frees"], site["live_bytes"]) for site in sites]
    assert counts == [(10000, 9995, 500)] * 2


def test_a_waiting_mark_begins_a_phase_with_the_lock_free_tensors():
    idle = read(SAMPLES / "v2-mark.ledger")["phases"][-1]
    assert (idle["name"], idle["peak_bytes"]) == ("idle", 15 * 16 * KIB)


@pytest.mark.parametrize("name", ["v2-leases.ledger", "v2-leases.json"])
def test_lock_free_tensors_of_three_workers_do_not_slip_through_a_gate(name):
    together = 3 * 15 * 16 * KIB
    tvmem("check", "--max-peak", together, SAMPLES / name)
    done = tvmem("check", "--max-peak", together - 1, SAMPLES / name, status=2)
    assert "small tensors" in done.stderr
    tvmem("check", "--baseline", SAMPLES / name, SAMPLES / name)


def sites_in_order(report):
    """Equal sites stand in the order of their records' offsets, which may have changed."""
    assert any(site["frames"] for site in report["sites"])
    return report | {"sites": sorted(report["sites"], key=json.dumps)}


@pytest.mark.parametrize("news", ["header", "kinds", "fields", "key", "header kinds fields key"])
def test_a_later_writers_ledger_reads_the_same(linked, libraries, news):
    profile(linked, "counts", libraries)
    content = Path("run.ledger").read_bytes()
    later = as_a_later_writer_might(content, **dict.fromkeys(news.split(), True))
    assert len(later) > len(as_a_later_writer_might(content))
    Path("later").write_bytes(later)
    assert sites_in_order(read("later")) == sites_in_order(read("run.ledger"))


@pytest.mark.parametrize(("field", "value"), [(0, 0x45), (0, DEVICE), (12, 0)])
def test_a_damaged_site_is_not_skipped_as_a_later_writers(field, value):
    """The sample is unfinished and leaks. Without its largest site, it would seem not to."""
    content = bytearray((SAMPLES / "v2.ledger").read_bytes())
    ledger = Ledger(content)
    leaking = max(
        (record for record in ledger.records() if record.kind == SITE),
        key=lambda record: ledger.u64(ledger.counters(record.items[0]) + Ledger.SITE_LIVE),
    )
    struct.pack_into("<I", content, leaking.ref + field, value)
    Path("damaged").write_bytes(content)
    assert "do not add up" in tvmem("check", "--no-leaks", "damaged", status=2).stderr


@pytest.mark.parametrize(
    ("counter", "check"),
    [
        ((DEVICE, 0, Ledger.DEVICE_PEAK), "peak_bytes"),
        ((TOTALS, 0, Ledger.ALLOCATIONS), "allocations"),
        ((SITE, -1, Ledger.SITE_ALLOCATIONS), "allocations"),
        ((SITE, -1, Ledger.SITE_LIVE), "live_bytes of scopes"),
        ((SCOPE, 0, Ledger.SCOPE_COUNTED), "live_bytes of scopes"),
        ((DEVICE, 0, Ledger.DEVICE_COUNTED), "live_bytes of devices"),
    ],
    ids=["peak", "allocations", "site-allocations", "site-live", "scope", "device"],
)
def test_a_miscounted_ledger_does_not_add_up(conditions, counter, check):
    profile(conditions, "plain")
    content = bytearray(Path("run.ledger").read_bytes())
    ledger = Ledger(content)
    kind, index, field = counter
    item = ledger.items(kind)[index]
    at = (ledger.counters(item) if kind == SITE else item) + field
    struct.pack_into("<Q", content, at, ledger.u64(at) + 1)
    content[Ledger.FINISHED] = 0  # or tvmem itself would refuse some of these
    Path("miscounted").write_bytes(content)
    report = read("miscounted")
    with pytest.raises(AssertionError, match=f"^{check}"):
        assert_adds_up(report)


def test_a_json_report_reads_as_its_ledger_does(case):
    case("named", "exported")
    tvmem("report", "--format", "json", "-o", "run.json", "run.ledger")
    for options in [
        [],
        ["--by", "thread"],
        ["--by", "shape"],
        ["--by", "line"],
        ["--format", "html"],
        ["--format", "folded"],
        ["--format", "json"],
    ]:
        assert (
            tvmem("report", *options, "run.json").stdout
            == tvmem("report", *options, "run.ledger").stdout
        )
    for by, first in [
        ("operator", "takes_8m"),
        ("scope", WORKSPACE),
        ("line", "cases.py:"),
        ("site", "takes_8m from call"),
    ]:
        groups = json.loads(
            tvmem("report", "--format", "json", "--by", by, "--top", "1", "run.json").stdout
        )["groups"]
        assert (
            len(groups) == 1
            and first in groups[0]["name"]
            and groups[0]["bytes_at_peak"] >= 8 * MIB
        )


def test_pprof_reads_the_profile(case, need):
    case("what_is_my_peak")
    tvmem("report", "--format", "pprof", "-o", "run.pb.gz", "run.ledger")

    def pprof(*options):
        return execute(
            need("go"),
            "tool",
            "pprof",
            "-unit=B",
            "-sample_index=peak_space",
            *options,
            "run.pb.gz",
            env={"GOCACHE": Path.cwd() / "go"},
        ).stdout

    assert f"of {12 * MIB}B total" in pprof("-top") and "what_is_my_peak" in pprof("-top")
    assert f"for {3 * MIB}B" in pprof("-top", "-tagfocus=operator=layer")
    assert f"for {2 * MIB}B" in pprof("-top", "-tagfocus=scope=workspace")


def test_names_stay_text(case):
    run = case("hostile_names", HOSTILE)
    assert HOSTILE in [frame["function"] for frame in run.report["sites"][0]["frames"]]
    outputs = [
        tvmem("report", "--format", kind, "run.ledger").stdout
        for kind in ["text", "json", "folded"]
    ]
    assert not any("\033" in output for output in [run.stderr, *outputs])
    (line,) = (line for line in outputs[2].splitlines() if not line.startswith("host;"))
    assert line.count(";") == 3 and line.endswith(f" {MIB}")


def test_sites_match_when_lines_and_addresses_move(linked, libraries):
    profile(linked, "counts", libraries, out="before")
    moved = read("before")
    for site in moved["sites"]:
        for frame in site["frames"]:
            frame.update(
                line=(frame["line"] or 0) + 7, module=f"/elsewhere/{frame['module']}", offset=1
            )
    moved["sites"][0]["bytes_at_peak"] += MIB
    Path("after").write_text(json.dumps(moved))
    changes = json.loads(tvmem("diff", "--format", "json", "before", "after").stdout)
    assert [
        [change["peak_change"] for change in changes[key]]
        for key in ["scopes", "operators", "sites"]
    ] == [[MIB]] * 3
    assert "-1.0 MiB" in tvmem("diff", "after", "before").stdout


def test_check_holds_exactly_at_its_bound():
    report = json.loads(SAMPLE.read_text())
    peak = report["totals"]["peak_bytes"]
    Path("finished").write_text(json.dumps(report | {"finished": True}))
    tvmem("check", "--max-peak", peak, "finished")
    assert "sample.py" in tvmem("check", "--max-peak", peak - 1, "finished", status=1).stdout
    report["totals"]["peak_bytes"] = int(peak / 1.04)
    for text in [
        json.dumps(report),
        "\ufeff" + json.dumps(report, indent="\t", sort_keys=True).replace("\n", "\r\n"),
    ]:
        Path("baseline").write_bytes(text.encode())
        tvmem("check", "--baseline", "baseline", "--tolerance", "5%", "finished")
        tvmem("check", "--baseline", "baseline", "--tolerance", "3%", "finished", status=1)


def wait_for(terminal, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([terminal], [], [], 30)[0], shown
        shown += os.read(terminal, 65536)


def test_top_follows_a_running_program(conditions):
    with start(conditions, "stepping", env={"LD_PRELOAD": SHIM, "TVMEM_OUT": "live"}) as program:
        program.stdout.readline()
        assert "running" in tvmem("top", "live").stdout
        ours, theirs = pty.openpty()
        with start(
            TVMEM, "top", "--interval", "0.05", program.pid, stdin=theirs, stdout=theirs
        ) as top:
            wait_for(ours, b"in use 1.0 MiB")
            print(file=program.stdin, flush=True)
            wait_for(ours, b"in use 2.0 MiB")
            os.write(ours, b"o")
            wait_for(ours, b"(no operator)")
            os.write(ours, b"h")
            wait_for(ours, b"each  shape")
            wait_for(ours, b"   RSS ")
            os.write(ours, b"q")
            wait_for(ours, b"\033[?1049l")
        assert top.returncode == 0 and program.poll() is None
        os.close(ours), os.close(theirs)
