"""A run's processes are joined by the physical card. The driver is a stand-in with two."""

import json
import sys
from pathlib import Path

import pytest

from support import MIB, ledgers, read, tvmem

VISIBLE = "CUDA_VISIBLE_DEVICES"
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # the stand-in then has its cards the other way round
OLD = {"STANDIN_CUDA_OLD": 2}
DRIVERS = {"uuid": {}, "bus-id": {"STANDIN_CUDA_OLD": 1}, "variable": OLD}
SECOND = "GPU-c1c1c1c1-c1c1-c1c1-c1c1-c1c1c1c1c1c1"


def process(visible, *blocks, **variables):
    return variables | ({VISIBLE: visible} if visible else {}), blocks


def record(gpu, parent, worker, parent_sets=None, **driver):
    """The parent starts with its variables. The worker is forked, and then sets its own."""
    for path in ledgers():
        path.unlink()
    unset = {VISIBLE: "0,1", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    plan = json.dumps([unset | worker[0], worker[1], parent_sets or {}, parent[1]])
    env = gpu.environment(**parent[0], **driver)
    tvmem("run", "-o", "run.ledger", *gpu.command("side_by_side", plan), env=env)
    return "run.ledger"


def held(path):
    """The least and the most MiB of each card."""
    return {
        card["name"]: (
            card["peak_held_bytes"] / MIB,
            card.get("peak_held_bound_bytes", card["peak_held_bytes"]) / MIB,
        )
        for card in read(path)["run"]["devices"]
        if card["name"] != "cpu"
    }


def verdict(path, limit="80M", *flags):
    """The same for bytes held and in use."""
    statuses = {
        tvmem("check", *flags, condition, limit, path, status=None).returncode
        for condition in ["--max-held", "--max-peak"]
    }
    assert len(statuses) == 1
    return statuses.pop()


ONE_CARD = [process(None, "1:60"), process("1", "0:60")]
TWO_CARDS = [process("0", "0:60"), process("1", "0:60")]


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_processes_are_joined_by_their_card(gpu, driver):
    path = record(gpu, *ONE_CARD, **driver)
    assert held(path) == {"cuda:0": (120, 120)}
    assert (verdict(path), verdict(path, "120M")) == (1, 0)
    assert verdict(path, "80M", "--phase", "startup") == 2

    path = record(gpu, *TWO_CARDS, **driver)
    assert held(path) == {"cuda:0": (60, 60), "cuda:0 #2": (60, 60)}
    assert (verdict(path), verdict(path, "59M")) == (0, 1)
    assert verdict(path, "80M", "--phase", "startup") == 0


@pytest.mark.parametrize("driver", [{}, OLD], ids=["driver", "variable"])
def test_a_reordered_list(gpu, driver):
    path = record(gpu, process("0,1", "0:10", "1:20"), process("1,0", "0:40", "1:2"), **driver)
    assert held(path) == {"cuda:0": (60, 60), "cuda:1": (12, 12)}
    assert verdict(path, "60M") == 0


@pytest.mark.parametrize(
    ("workers", "with_driver", "by_variable"),
    [
        ([process(SECOND, "0:60"), process(f"GPU-c0,{SECOND[:12]}", "1:60")], 1, 1),
        ([process(SECOND, "0:60"), process("1", "0:60")], 1, 2),
        ([process("0", "0:60", **BY_BUS), process("0", "0:60")], 0, 2),
    ],
    ids=["uuids", "uuid-and-index", "orders"],
)
def test_the_variable_decides_only_where_it_can(gpu, workers, with_driver, by_variable):
    assert verdict(record(gpu, *workers)) == with_driver
    assert verdict(record(gpu, *workers, **OLD)) == by_variable


@pytest.mark.parametrize(("first", "status"), [([], 0), (["asks"], 1)], ids=["in-time", "too-late"])
def test_a_variable_that_is_set_after_tvm_is_loaded(gpu, first, status):
    pair = [process(None, *first, "0:60"), process("0", "0:60")]
    assert verdict(record(gpu, *pair, parent_sets={VISIBLE: "1"})) == status
    assert verdict(record(gpu, *pair, parent_sets={VISIBLE: "1"}, **OLD)) == 2


@pytest.mark.parametrize(("profile", "status"), [("3g.20gb", 0), ("1c.3g.20gb", 2)])
def test_mig_instances_are_apart_unless_they_may_share_memory(gpu, profile, status):
    assert verdict(record(gpu, *TWO_CARDS, STANDIN_CUDA_MIG=profile)) == status


def test_a_baseline_of_other_cards_compares(gpu):
    def saved(name, *workers):
        Path(name).write_text(json.dumps(read(record(gpu, *workers))))
        return name

    def compare(baseline, path, status):
        tvmem("check", "--baseline", baseline, path, status=status)

    first = saved("first.json", process("0", "0:60"), process("1", "0:20"))
    compare(first, saved("swapped.json", process("1", "0:60"), process("0", "0:20")), 0)
    compare(first, saved("grown.json", process("0", "0:60"), process("1", "0:40")), 1)
    one_card = saved("one.json", process(None, "0:60"), process(None, "0:20"))
    compare(one_card, first, 0)
    compare(first, one_card, 1)
    compare(one_card, saved("moved.json", process(None, "1:60"), process(None, "1:20")), 0)


def test_a_stored_run_that_was_joined_by_index_is_a_range(gpu):
    report = read(record(gpu, process("0", "0:60"), process("0", "0:60")))
    for run in [report["run"], *report["run"]["phases"]]:
        for device in run["devices"]:
            device.pop("by_card", None)
    Path("older.json").write_text(json.dumps(report))
    assert [verdict("older.json", limit) for limit in ["59M", "80M", "120M"]] == [1, 2, 0]
    tvmem("check", "--baseline", "older.json", "older.json")


def test_devices_of_other_kinds_are_a_range(build):
    """A stand-in runtime has 6,000 bytes on opencl:0 in one process, and on opencl:1 in another."""
    script = f"""
import ctypes, os
runtime = ctypes.CDLL("{build("standin.so", "standin_runtime.cc")}")
is_child = not os.fork()
device, size, alignment, float32 = map(ctypes.c_uint64, [4 | is_child << 32, 6000, 64, 0x12002])
runtime.TVMDeviceAllocDataSpace(device, size, alignment, float32, ctypes.byref(ctypes.c_void_p()))
if not is_child:
    os.wait()
"""
    tvmem("run", "-o", "run.ledger", "--", sys.executable, "-c", script)
    assert [verdict("run.ledger", limit) for limit in [5999, 8000, 12000]] == [1, 2, 0]
