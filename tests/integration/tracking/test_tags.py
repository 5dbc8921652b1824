"""tvmem.h and the Python module: tags, named phases and usage."""

import gzip
import json
import sys
from pathlib import Path

import pytest

import wheel_paths
from support import MIB, WORKLOADS, execute, ledgers, one, preloaded, profile, read, tvmem
from support.serving import API, BASE, phase


def by_tag(key="groups", figure="bytes_at_peak"):
    report = json.loads(tvmem("report", "--format", "json", "--by", "tag", "run.ledger").stdout)
    return {group["name"]: group[figure] for group in report[key]}


@pytest.mark.parametrize(
    "compiler", [["gcc", "-std=c99", "-no-pie"], ["g++", "-std=c++11", "-xc++"]]
)
def test_the_header_works_with_and_without_the_library(compiler):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    libraries = ["-Wl,--no-as-needed", *wheel_paths.LINK_FLAGS, *wheel_paths.RUNTIME_LIBRARIES]
    execute(*compiler, *strict, "-o", "tagging", WORKLOADS / "tagging.c", *libraries)
    assert execute("./tagging").stdout == "0 0 0\n"
    run = profile("./tagging")
    found, live, rss = map(int, run.stdout.split())
    assert (found, live) == (1, 15000)
    assert rss == pytest.approx(run.totals["peak_rss_bytes"], rel=0.2)
    assert by_tag() == {"outer": 1000 + 4000, "outer/inner": 2000, "(no tag)": 8000}
    assert phase(run.report, "serve")["peak_bytes"] == 15000


def test_tags_nest_keep_to_their_thread_and_reach_the_pool(serve, allocator):
    service = serve("--allocator", allocator)
    service.do(
        "tagged('model', lambda: kept.extend([tensor(8), tagged('kv cache', lambda: tensor(4))]))",
        "tagged('model', lambda: in_thread(lambda: kept.append(tensor(2))))",
        "tagged('arrays', lambda: kept.append(array(32)))",
        "[tagged(name, lambda: kernel('four_tasks')) for name in ['first', 'second']]",
        "tagged('request', answer)",
    )
    assert service.do("tvmem.usage().live_bytes") == read("run.ledger")["totals"]["live_bytes"]
    assert service.do("tvmem.usage().rss_bytes") == pytest.approx(service.do("rss()"), rel=0.02)
    run = service.end()
    tags = by_tag()
    assert [tags["model"], tags["model/kv cache"]] == [8 * MIB, 4 * MIB]
    assert tags["(no tag)"] == BASE + 2 * MIB
    for name in ["first", "second"]:
        site = run.site(operator="four_tasks", tag=name)
        assert site["allocations"] == 4 and len(site["threads"]) == 2
    assert run.sites(operator="add", tag="request")
    assert by_tag("host_groups", "bytes_at_rss_peak")["arrays"] == pytest.approx(32 * MIB, rel=0.03)
    assert "[model/kv cache]" in run.stderr
    assert ";[model/kv cache];" in tvmem("report", "--format", "folded", "run.ledger").stdout


def test_names_stay_text(serve):
    service = serve()
    hostile = "\x1b[31m;\n</script>\0\udcff"
    service.do(f"tvmem.phase({hostile!a})", f"tagged({hostile!a}, lambda: kept.append(tensor(4)))")
    service.do(
        "tvmem.phase('\\xe9' * 100)", "tagged('\\xe9' * 200, lambda: kept.append(tensor(2)))"
    )
    run = service.end()
    stored = "\x1b[31m;\n</script>\\x00\\udcff"
    assert [phase["name"] for phase in run.report["phases"]] == ["startup", stored, "\xe9" * 63]
    assert [site["tag"] for site in run.report["sites"][:2]] == [stored, "\xe9" * 127]
    for flags in [["--by", "tag"], ["--format", "folded"], ["--phase", stored]]:
        assert "\x1b" not in tvmem("report", *flags, "run.ledger").stdout
    tvmem("report", "--format", "pprof", "-o", "profile", "run.ledger")
    assert b"\\x1b[31m;\\x0a</script>" in gzip.decompress(Path("profile").read_bytes())


@pytest.mark.parametrize("requests", [100, 1100])
def test_a_tag_for_each_request_hides_no_leak(serve, requests):
    service = serve()
    service.do(f"[kept.append(tagged(f'request {{n}}', answer)) for n in range({requests})]")
    run = service.end()
    assert one(run.report["findings"])["bytes"] == requests * MIB // 4
    tvmem("check", "--no-leaks", "--phase", "work", "run.ledger", status=1)
    assert len({site["tag"] for site in run.report["sites"]} - {None}) == min(requests, 1024)
    assert ["a tag had no room" in text for text in run.report["warnings"]] == [True] * (
        requests > 1024
    )


EARLY = """
import sys, tvmem
tvmem.phase("load")
@tvmem.tag("early")
def load():
    if sys.argv[1:]:
        import tvm
        return tvm.runtime.empty([1024], "uint8")
load()
for bad, error in [("", ValueError), (1, TypeError)]:
    try:
        tvmem.phase(bad)
    except error as refusal:
        print(refusal)
print(tvmem.usage() is None)
"""


@pytest.mark.usefixtures("either_library")
def test_the_module_needs_neither_the_library_nor_tvm():
    command = [sys.executable, "-c", EARLY]
    env = {"PYTHONPATH": API, "TVM_USE_RUNTIME_LIB": "1"}
    refusals = "the name must not be empty\nthe name must be a str, not int\n"
    assert execute(*command, env=env).stdout == refusals + "True\n"
    done = preloaded(*command, env=env)
    assert (done.stdout, done.stderr, ledgers()) == (refusals + "False\n", "", [])
    preloaded(*command, "with TVM", env=env)
    report = read(one(ledgers()))
    assert one(report["sites"])["tag"] == "early" and phase(report, "load")["peak_bytes"] == 1024
