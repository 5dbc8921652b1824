"""Host sites that hold nothing give way to new ones, so a long run's peak keeps its lines."""

import os
import sys

import pytest

from support import MIB, TVMEM, WORKLOADS, line_of, profile, start, tvmem, wait_until
from support.rss import about, part_bytes


def many_places(bridge, count):
    return [sys.executable, WORKLOADS / "many_places.py", bridge, count]


def bytes_from(report, mark):
    line = f"{WORKLOADS / 'many_places.py'}:{line_of('many_places.py', mark)}"
    return part_bytes(report, "host", python_line=line)


@pytest.mark.parametrize(
    ("flags", "count", "largest_ledger"), [(["--sites", "1"], 5000, 2 * MIB), ([], 16000, 24 * MIB)]
)
def test_the_peak_keeps_its_lines_after_many_places(bridge, flags, count, largest_ledger):
    report = profile(*many_places(bridge, count), flags=flags).report
    assert bytes_from(report, "spike") == about(96 * MIB)
    assert bytes_from(report, "kept") == about(32 * MIB)
    assert part_bytes(report, "host", name="(sites beyond the table)") == 0
    assert os.path.getsize("run.ledger") <= largest_ledger


def test_a_ledger_can_be_read_while_its_sites_give_way(bridge):
    command = many_places(bridge, 10**6)
    with start(TVMEM, "run", "-o", "run.ledger", "--sites", "1", "--", *command) as runner:
        try:
            wait_until(lambda: os.path.exists("run.ledger"))
            for _ in range(10):
                assert "running" in tvmem("report", "run.ledger").stdout
        finally:
            runner.terminate()
