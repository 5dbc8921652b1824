"""The host's share and the whole peak RSS, in folded stacks and pprof."""

import resource
from pathlib import Path

import pytest

from support import MIB, SAMPLES, TENSOR, execute, tvmem
from support.made_reports import loading_model, save


def folded(path, *options):
    lines = tvmem("report", "--format", "folded", *options, path).stdout.splitlines()
    return [(stack, int(size)) for stack, _, size in (line.rpartition(" ") for line in lines)]


def test_the_hosts_stacks_have_a_root_of_their_own():
    made = save(loading_model())
    assert folded(made) == [
        (f"{TENSOR};main (model.py:31);copy (model.py:20)", 300 * MIB),
        ("host;block;main (model.py:30);read (model.py:10)", 280 * MIB),
        ("host;file;main (model.py:29);attach (model.py:5)", 100 * MIB),
        ("host;sampled;main (model.py:30);parse (model.py:15)", 20 * MIB),
    ]
    assert folded(made, "--live") == [("host;block;main (model.py:30);read (model.py:10)", MIB)]


def test_the_whole_peak_counts_each_byte_once():
    assert dict(folded(save(loading_model()), "--rss")) == {
        "tvm;tensors": 300 * MIB,
        "host;main (model.py:30);read (model.py:10)": 280 * MIB,
        "file;main (model.py:29);attach (model.py:5);/app/weights.bin": 100 * MIB,
        "heap;main (model.py:30);parse (model.py:15)": 20 * MIB,
        "heap;(not sampled)": 10 * MIB,
        "unknown;the rest": 10 * MIB,
    }


def test_samples_that_claim_too_much_shrink_to_the_heap():
    report = loading_model()
    report["host_sites"] += [report["host_sites"][2]] * 2
    heap = [size for stack, size in folded(save(report), "--rss") if stack.startswith("heap;")]
    assert heap == [10 * MIB] * 3


@pytest.mark.parametrize("peak", [1, 500 * MIB, 2**63 - 1])
def test_parts_that_do_not_add_up_still_give_the_peak(peak):
    report = loading_model()
    report["rss_peak"]["bytes"] = peak
    assert sum(size for _, size in folded(save(report), "--rss")) == peak
    assert len(tvmem("report", "made.json").stdout.splitlines()[4]) == 72


def test_the_whole_peak_is_refused_where_it_means_nothing():
    for cause, *arguments in [
        ["no account of its peak RSS", "--format", "folded", SAMPLES / "v1.json"],
        ["goes with --format folded", save(loading_model())],
        ["does not go with --live", "--format", "folded", "--live", "made.json"],
    ]:
        assert cause in tvmem("report", "--rss", *arguments, status=2).stderr


def test_pprof_opens_on_the_peak_rss(need):
    def top(report, *options):
        tvmem("report", "--format", "pprof", "-o", "made.pb.gz", save(report))
        command = [need("go"), "tool", "pprof", "-unit=B", "-top", *options, "made.pb.gz"]
        return execute(*command, env={"GOCACHE": Path.cwd() / "go"}).stdout

    default = top(loading_model())
    assert "Type: peak_rss" in default and f"of {720 * MIB}B total" in default
    assert "sample_index" not in default
    assert f"of {300 * MIB}B total" in top(loading_model(), "-sample_index=peak_space")
    assert "of 500B total" in top(loading_model(), "-sample_index=0")
    hosts = top(loading_model(), "-tagfocus=kind=host")
    assert f"for {280 * MIB}B" in hosts and f"of {720 * MIB}B total" in hosts and "read" in hosts
    assert f"of {720 * MIB}B total" in top(loading_model() | {"sites": []})
    without_parts = top(loading_model() | {"rss_peak": None})
    assert "Type: peak_space" in without_parts and f"of {300 * MIB}B total" in without_parts


def test_a_profile_that_cannot_be_written_is_an_error():
    command = ["report", "--format", "pprof", save(loading_model())]
    assert "No space left" in tvmem(*command, "-o", "/dev/full", status=2).stderr
    with open("/dev/full", "w") as full:
        assert "No space left" in tvmem(*command, stdout=full, status=2).stderr
    Path("old").write_text("kept")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    assert "File too large" in tvmem(*command, "-o", "old", status=2, preexec_fn=limit).stderr
    assert Path("old").read_text() == "kept" and not list(Path().glob("*.draft"))
