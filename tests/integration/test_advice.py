"""Each piece of advice is tested by taking it: the kernel's peak must fall by about the figure."""

import os
import re

import pytest

from rss import high_water_mark, python_place, whole_process
from support import BUILD, execute, one, profile

ONLY_OBSERVE = ["--allocator", "tvm"]


def take_advice(case, kind, mark, words, **options):
    """Returns the figure that was promised, and the runs before and after the change."""
    before, after = (profile(*whole_process(case, *cure), **options) for cure in [[], ["cured"]])
    advice = one(before.report["advice"])
    assert (advice["kind"], advice["python_line"]) == (kind, python_place(mark))
    assert python_place(mark).rpartition("/")[2] in advice["message"]
    assert words in advice["message"]
    assert after.report["advice"] == []
    return advice["saves_bytes"], before, after


@pytest.mark.parametrize(
    ("case", "kind", "mark", "words", "options"),
    [
        ("arrays", "load-spike", "arrays", "one array at a time", {}),
        ("arrays", "load-spike", "arrays", "one array at a time", {"flags": ONLY_OBSERVE}),
        ("kept_arrays", "load-spike", "kept_arrays", "one array at a time", {}),
        ("arrays_and_scratch", "load-spike", "arrays_and_scratch", "one array at a time", {}),
        ("filled_later", "load-spike", "filled_later", "one array at a time", {}),
        ("cast", "load-spike", "cast", "one array at a time", {}),
        ("mapped_file", "load-spike", "mapped_file", "load_param_dict_from_file", {}),
        ("blob", "load-spike", "blob", "load_param_dict_from_file", {}),
        (
            *("blob", "load-spike", "blob", "load_param_dict_from_file"),
            {"env": {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}},
        ),
        ("embedded", "load-spike", "load_module", "detach_params", {}),
        ("compiler", "compiler-loaded", "compiler", "TVM_USE_RUNTIME_LIB=1", {}),
        ("retained", "heap-retained", "retained", "malloc_trim(0)", {"flags": ONLY_OBSERVE}),
        ("refilled", "heap-retained", "refilled", "malloc_trim(0)", {}),
        ("pool", "pool", "pool", 'memory_cfg="naive"', {"flags": ONLY_OBSERVE}),
        ("pool_after_spike", "pool", "pool", "another one", {"flags": ONLY_OBSERVE}),
    ],
)
def test_the_peak_falls_by_the_figure(case, kind, mark, words, options):
    promised, before, after = take_advice(case, kind, mark, words, **options)
    saved = high_water_mark(before.stdout) - high_water_mark(after.stdout)
    assert saved == pytest.approx(promised, rel=0.2)


@pytest.mark.parametrize(
    ("case", "words"), [("upper_bound", "tir_var_upper_bound"), ("sparse_cache", "shorter cache")]
)
def test_the_bytes_reserved_fall_by_the_figure(case, words):
    promised, before, after = take_advice(case, "untouched", case, words)
    saved = before.totals["peak_bytes"] - after.totals["peak_bytes"]
    assert saved == pytest.approx(promised, rel=0.2)


def test_the_pool_advice_gives_a_line_that_saves_as_much():
    observed = profile(*whole_process("pool"), flags=ONLY_OBSERVE)
    advice = one(observed.report["advice"])
    line = re.search(r"LD_PRELOAD=\$\(.*?\)", advice["message"])[0]
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    done = execute("sh", "-c", f'{line} "$@"', "sh", *whole_process("pool"), env=env)
    saved = high_water_mark(observed.stdout) - high_water_mark(done.stdout)
    assert saved == pytest.approx(advice["saves_bytes"], rel=0.2)
    assert "Save" not in done.stderr


def test_the_largest_saving_comes_first():
    run = profile(*whole_process("blob_and_compiler"))
    assert [advice["kind"] for advice in run.report["advice"]] == ["load-spike", "compiler-loaded"]
    assert run.stderr.index("load-spike") < run.stderr.index("compiler-loaded")
