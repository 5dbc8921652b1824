"""Which sites `diff` takes for the same, and what it says of the host."""

import json

import pytest

from support import MIB, SAMPLES, tvmem
from support.made_reports import host_site, loading_model, part, save, site, with_sites


def compare(before, after):
    paths = save(before, "before.json"), save(after, "after.json")
    return json.loads(tvmem("diff", "--format", "json", *paths).stdout)


def one_function(sizes):
    return with_sites(*(site(mib, ("load", line), ("main", 99)) for line, mib in sizes.items()))


@pytest.mark.parametrize(
    ("before", "after", "blamed"),
    [
        ({10: 50, 11: 1}, {10: 50, 11: 5}, {11: 4}),
        ({10: 50, 11: 1}, {17: 50, 18: 5}, {18: 4}),
        ({10: 1, 11: 2}, {10: 5, 11: 1, 12: 2}, {10: 5}),
        ({10: 1, 11: 2, 12: 3}, {10: 1, 11: 3}, {11: -2}),
        ({10: 4, 11: 1}, {10: 1, 11: 4}, {10: -3, 11: 3}),
        (
            {n: n for n in range(1, 9)},
            {n: n + 1 for n in range(1, 9)},
            dict.fromkeys(range(1, 9), 1),
        ),
        ({10: 1, 11: 2}, {11: 1, 12: 2}, {}),
    ],
    ids=["grown", "shifted", "inserted", "deleted", "traded", "all-grown", "only-shifted"],
)
def test_the_line_that_changed_is_blamed(before, after, blamed):
    changes = compare(one_function(before), one_function(after))["sites"]
    assert {change["name"]: change["peak_change"] for change in changes} == {
        f"load (model.py:{line})": mib * MIB for line, mib in blamed.items()
    }


def test_two_calls_of_one_helper_stay_apart():
    def calls(second):
        return with_sites(
            site(50, ("make", 3), ("main", 10)), site(second, ("make", 3), ("main", 11))
        )

    after = calls(5)
    after["totals"]["peak_bytes"] += 4 * MIB
    name = "make (model.py:3) via main (model.py:11)"
    assert [change["name"] for change in compare(calls(1), after)["sites"]] == [name]
    assert name in tvmem("check", "--baseline", "before.json", "after.json", status=1).stdout


def test_sites_too_many_to_align_are_paired_in_order():
    before = dict.fromkeys(range(1, 3000), 1)
    after = {line + 7: 1 for line in before} | {107: 3}
    changes = compare(one_function(before), one_function(after))["sites"]
    assert [change["name"] for change in changes] == ["load (model.py:107)"]


def test_the_hosts_share_is_compared():
    after = loading_model()
    after["rss_peak"]["parts"][1:3] = [part("host", "read (model.py:12)", 20)]
    after["host_sites"][:2] = [host_site("block", 20, ("read", 12), ("main", 32), live_bytes=MIB)]
    changes = compare(loading_model(), after)
    assert [(change["name"], change["change"] // MIB) for change in changes["rss_parts"]] == [
        ("host", -260),
        ("file weights.bin", -100),
    ]
    assert [
        (change["name"], change["before"]["bytes_at_rss_peak"] // MIB, change["peak_change"] // MIB)
        for change in changes["host_sites"]
    ] == [("read (model.py:12)", 280, -260), ("attach (model.py:5)", 100, -100)]
    assert changes["sites"] == []
    text = tvmem("diff", "before.json", "after.json").stdout
    assert text.startswith("peak RSS") and "file weights.bin" in text
    assert "-260.0 MiB  280.0 MiB   20.0 MiB         0 B  read (model.py:12), host/block" in text


def test_a_run_without_the_hosts_share_does_not_make_it_new():
    changes = compare(json.loads((SAMPLES / "v1.json").read_text()), loading_model())
    assert (changes["rss_parts"], changes["host_sites"]) == (None, None)
    assert "Only the second run" in tvmem("diff", "before.json", "after.json").stdout


def with_noise(kib):
    """Twenty lines and twenty files that each have about that much."""
    report = loading_model()
    for n in range(20):
        size = (kib + n) * 1024
        report["host_sites"] += [host_site("mapping", 0, (f"f{n}", n), bytes_at_rss_peak=size)]
        report["rss_peak"]["parts"] += [part("file", f"/lib/lib{n}.so", 0, bytes=size)]
    return report


def rows(before, after, *options):
    """Those of the tables, without the totals and headings."""
    text = tvmem("diff", *options, save(before, "before.json"), save(after, "after.json")).stdout
    lines = text.split("\n\n", 1)[1].splitlines()
    return [" ".join(line.split()) for line in lines if "iB" in line]


def test_noise_is_no_real_change():
    assert rows(with_noise(512), with_noise(520)) == []
    assert "no real change" in tvmem("diff", "before.json", "after.json").stdout
    assert len(rows(with_noise(512), with_noise(520), "--top", "0")) == 40


def test_small_changes_that_add_up_are_shown():
    before, after = with_noise(512), with_noise(1024)
    shown = rows(before, after)
    assert "no real change" not in tvmem("diff", "before.json", "after.json").stdout
    assert [row.split()[0] for row in shown] == ["+512.0", "+512.0", "+512.0", "+8.5"] * 2
    assert shown[3].endswith("in 17 smaller changes")
    assert len(rows(before, after, "--top", "0")) == 40
    assert len(rows(before, after, "--top", "3")) == 2 * (3 + 1)


def test_the_first_row_is_what_moved_most():
    after = with_noise(1024)
    after["sites"][0]["bytes_at_peak"] += 16 * MIB
    after["rss_peak"]["parts"][0]["bytes"] += 17 * MIB
    first = "+16.0 MiB 300.0 MiB 316.0 MiB 0 B copy (model.py:20), cpu:0/tensor/global"
    assert rows(with_noise(512), after)[0] == first
    after["host_sites"][0]["bytes_at_rss_peak"] -= 64 * MIB
    assert rows(with_noise(512), after)[:2] == [
        "-64.0 MiB 280.0 MiB 216.0 MiB 0 B read (model.py:10), host/block",
        "+10.0 MiB 10.2 MiB 20.2 MiB 0 B in 20 smaller changes",
    ]


def test_a_small_change_of_tvms_is_no_noise():
    after = with_noise(1024)
    after["sites"][0]["bytes_at_peak"] += 4096
    assert rows(with_noise(512), after)[0].startswith("+4.0 KiB 300.0 MiB 300.0 MiB 0 B copy")
