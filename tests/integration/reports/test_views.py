"""What the text report, its tables and `top` say."""

import json
import re
import sys

import pytest

from support import MIB, SAMPLES, STORAGE, TENSOR, WORKLOADS, one, profile, tvmem
from support.made_reports import loading_model, save, site, with_sites, with_text_everywhere
from support.terminal import on_terminal


def shown(report, *options):
    return tvmem("report", *options, save(report)).stdout


def grouped(report, by):
    return json.loads(shown(report, "--format", "json", "--by", by))


def test_the_report_opens_with_the_answer():
    lines = shown(loading_model()).splitlines()
    assert lines[3:11] == [
        "Peak RSS 720.0 MiB at 1.50 s, in copy (model.py:20)",
        "#" * 30 + "=" * 28 + "~" * 10 + ":" * 3 + "?",
        "# tvm 300.0 MiB   = host 280.0 MiB   ~ file 100.0 MiB   : heap 30.0 MiB"
        "   ? unknown 10.0 MiB",
        " 300.0 MiB  tvm        tensors",
        " 280.0 MiB  host       read (model.py:10)",
        " 100.0 MiB  file       weights.bin, from model.py:5 (reclaimable)",
        "  30.0 MiB  heap       small blocks",
        "  10.0 MiB  unknown    the rest",
    ]
    assert lines[12:14] == [
        "Save 512.0 MiB reserved, not RSS (untouched): lower the bound.",
        "Save 280.0 MiB (load-spike): load one by one.",
    ]
    assert lines[15].startswith("leak: ")


def test_the_report_says_what_its_account_lacks():
    report = loading_model()
    assert "inferred" not in shown(report) and "--host is off" not in shown(report)
    report["rss_peak"]["estimated_bytes"] = 40 * MIB
    report["hooks"].remove("host")
    assert "40.0 MiB of this is inferred" in shown(report) and "--host is off" in shown(report)
    old = tvmem("report", SAMPLES / "v1.json").stdout
    assert "Peak RSS 361.3 MiB; its parts were not recorded" in old and "--host is off" not in old


def test_a_process_with_only_tvm_ffi_has_its_account():
    report = loading_model() | {"sites": [], "hooks": ["ffi-only", "host"]}
    assert "weights.bin" in shown(report) and "Only tvm-ffi was loaded" in shown(report)
    assert "/app/model.py:10" in shown(report, "--by", "line")


def test_totals_name_their_moment_and_only_resident_bytes_are_idle():
    report = loading_model()
    assert "TVM's peak 300.0 MiB at 2.96 s" in shown(report)
    assert "At the end: in use 0 B   held 9.0 MiB   RSS 77.0 MiB\n" in shown(report)
    assert "idle" not in shown(report)
    report["totals"]["resident_idle_bytes"] = 2 * MIB
    report["scopes"][1]["resident_idle_bytes"] = 2 * MIB
    assert "At the end: in use 0 B   idle 2.0 MiB" in shown(report)
    assert re.search(rf"^{STORAGE} .* 2\.0 MiB +180$", shown(report), re.MULTILINE)


def test_a_site_counts_the_blocks_that_it_had_at_the_peak():
    report = loading_model()
    assert "174 blocks" in shown(report) and "500" not in shown(report)
    del report["sites"][0]["blocks_at_peak"]
    assert "500 allocations in all" in shown(report)


@pytest.mark.parametrize(("number", "name"), [(9, "SIGKILL"), (11, "SIGSEGV"), (40, "signal 40")])
def test_a_fatal_signal_is_named(number, name):
    assert f", killed by {name}\n" in shown(loading_model() | {"finished": False, "signal": number})


def test_shapes_add_up_to_the_peak():
    groups = grouped(loading_model(), "shape")["groups"]
    assert [(g["name"], g["blocks_at_peak"], g["bytes_at_peak"] // MIB) for g in groups] == [
        ("float32[512,512]", 172, 172),
        (f"{60 * MIB} bytes of unknown shape", 2, 120),
        ("(shape not recorded)", None, 8),
    ]
    for verb in ["report", "top"]:
        text = tvmem(verb, "--by", "shape", "made.json").stdout
        assert re.search(r"172\.0 MiB +57% +172 +0 B +1\.0 MiB  float32\[512,512\]", text)


def test_lines_show_the_hosts_share_apart():
    report = grouped(loading_model(), "line")
    assert one(report["groups"])["name"] == "/app/model.py:20"
    assert [(g["name"], g["bytes_at_rss_peak"] // MIB) for g in report["host_groups"]] == [
        ("/app/model.py:10", 280),
        ("/app/model.py:5", 100),
        ("/app/model.py:15", 20),
    ]
    tvms, hosts = shown(loading_model(), "--by", "line").split("at peak RSS")
    assert "/app/model.py:20" in tvms and "/app/model.py:20" not in hosts
    assert re.search(r"280\.0 MiB +39% .* /app/model.py:10", hosts)
    assert "attach (model.py:5)" in tvmem("top", "made.json").stdout.split("host site")[1]


HELPERS = [("make", 1), ("layer", 2), ("block", 3)]
LOOKALIKES = [
    site(5, *HELPERS, ("encode", 10), ("main", 30)),
    site(4, *HELPERS, ("encode", 10), ("main", 31)),
    site(3, *HELPERS, ("decode", 20), ("main", 30)),
    site(2, *HELPERS, ("decode", 20), ("main", 30), scope=STORAGE),
    site(1, ("other", 5), ("main", 32)),
]


def test_rows_show_what_tells_them_apart():
    report = with_sites(*LOOKALIKES)
    names = [
        f"make (model.py:1), {TENSOR} via encode (model.py:10) < main (model.py:30)",
        f"make (model.py:1), {TENSOR} via encode (model.py:10) < main (model.py:31)",
        f"make (model.py:1), {TENSOR} via decode (model.py:20)",
        f"make (model.py:1), {STORAGE}",
        "other (model.py:5)",
    ]
    assert [group["name"] for group in grouped(report, "site")["groups"]] == names
    top = tvmem("top", "made.json").stdout
    assert all(f"  {name}\n" in top for name in names)
    assert re.findall(r"block \(model.py:3\)(.*)", shown(report)) == [
        " via encode (model.py:10) < main (model.py:30)",
        " via encode (model.py:10) < main (model.py:31)",
        " via decode (model.py:20)",
        "",
    ]


@pytest.mark.parametrize("verb", ["report", "top"])
def test_a_narrow_terminal_keeps_the_end_of_a_name(verb):
    made = save(with_sites(*LOOKALIKES))
    lines = on_terminal(verb, *["--once"] * (verb == "top"), made, columns=80, env={"NO_COLOR": 1})
    assert max(map(len, lines.splitlines())) <= 80 and "\033" not in lines
    assert "model.py:30)\r\n" in lines and "model.py:31)\r\n" in lines
    assert "? unknown 10.0 MiB" in lines


def test_the_bar_has_colours_on_a_terminal():
    text = on_terminal("report", save(loading_model()), columns=80)
    assert len(set(re.findall(r"\033\[(\d+)m(?:#{30}|={28}|~{10})\033", text))) == 3


def test_text_from_the_program_stays_text():
    made = save(with_text_everywhere("evil\033[2J\n;"))
    for command in [
        ["report"],
        ["report", "--by", "line"],
        ["report", "--by", "shape"],
        ["report", "--format", "folded"],
        ["report", "--format", "folded", "--rss"],
        ["top"],
        ["diff", save(loading_model(), "before.json")],
    ]:
        text = tvmem(*command, made).stdout
        assert "evil\\x1b[2J\\x0a" in text and "\033" not in text


def test_weights_are_listed_by_shape():
    profile(sys.executable, WORKLOADS / "views.py", "shapes")
    groups = json.loads(tvmem("report", "--format", "json", "--by", "shape", "run.ledger").stdout)
    assert [(group["name"], group["blocks_at_peak"]) for group in groups["groups"]] == [
        ("float32[1024,1024]", 3),
        ("int8[1024,1024]", 5),
    ]
    assert "8 blocks" in tvmem("report", "run.ledger").stdout


def test_a_row_does_not_pass_off_a_block_that_had_gone_as_one_of_its_own():
    profile(sys.executable, WORKLOADS / "views.py", "outlived")
    text = tvmem("report", "run.ledger").stdout
    assert f"4.0 KiB  {TENSOR}, 1 block\n" in text and "16384" not in text
    assert f"12.0 MiB  {TENSOR}, 12 blocks, largest ever float32[2048,1024]\n" in text
    assert f"{TENSOR}, 2 blocks, largest float32[20000,1024]\n" in text
    assert "largest ever" in on_terminal("report", "--by", "line", "run.ledger", columns=120)
