"""Each piece of advice is tested by taking it: the kernel's peak must fall by about the figure."""

import os
import re
import sys
from pathlib import Path

import pytest

from support import BUILD, MIB, ROOT, WORKLOADS, execute, line_of, one, profile
from support.rss import FILES, high_water_mark, part_bytes, python_place, whole_process
from wheel_paths import PACKAGES

ONLY_OBSERVE = ["--allocator", "tvm"]
IMPORTS = WORKLOADS / "whole_process_imports.py"
COMPILER = (PACKAGES / "tvm/lib/libtvm_compiler.so").resolve()
OLDER = re.findall(
    r"^apache-tvm==(\S+)", (ROOT / "scripts/requirements/older-wheels.txt").read_text(), re.M
)


def advice_of(run, kind):
    return [advice for advice in run.report["advice"] if advice["kind"] == kind]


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
        ("paused", "load-spike", "paused", "load_param_dict_from_file", {}),
        ("repacked", "load-spike", "repacked", "one weight at a time", {}),
        ("embedded", "load-spike", "load_module", "keep_params_in_input=True", {}),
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


@pytest.mark.parametrize(
    ("case", "words"),
    [("file_for_gpu", "once it is on the device"), ("blob_for_gpu", "load_param_dict_from_file")],
)
def test_weights_for_a_simulated_gpu(cuda_driver, case, words):
    options = {"env": {"LD_LIBRARY_PATH": cuda_driver}, "flags": ONLY_OBSERVE}
    promised, before, after = take_advice(case, "load-spike", case, words, **options)
    saved = high_water_mark(before.stdout) - high_water_mark(after.stdout)
    assert saved == pytest.approx(promised, rel=0.2)


@pytest.mark.parametrize(
    ("case", "flags"),
    [("results_of_mapped_inputs", []), ("one_long_request", ONLY_OBSERVE), ("peak_at_exit", [])],
)
def test_no_advice_where_no_change_would_help(case, flags):
    assert profile(*whole_process(case), flags=flags).report["advice"] == []


def test_a_paged_cache_is_promised_its_pages_alone():
    long, short = (profile(*whole_process("paged_cache", tokens)) for tokens in [8192, 16])
    saved = long.totals["peak_bytes"] - short.totals["peak_bytes"]
    assert saved == pytest.approx(64 * MIB, rel=0.02)
    assert short.report["advice"] == []
    assert one(long.report["advice"])["saves_bytes"] == pytest.approx(saved, rel=0.05)


@pytest.mark.parametrize(
    ("case", "has_option"), [("pool", True), ("pool_in_engine", False), ("threads_in_turn", False)]
)
def test_the_pool_advice_gives_a_line_that_saves_as_much(case, has_option):
    observed = profile(*whole_process(case), flags=ONLY_OBSERVE)
    advice = one(observed.report["advice"])
    assert ("memory_cfg" in advice["message"]) == has_option
    line = re.search(r"LD_PRELOAD=\$\(.*?\)", advice["message"])[0]
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    done = execute("sh", "-c", f'{line} "$@"', "sh", *whole_process(case), env=env)
    saved = high_water_mark(observed.stdout) - high_water_mark(done.stdout)
    assert saved == pytest.approx(advice["saves_bytes"], rel=0.2)
    assert "Save" not in done.stderr


def test_the_largest_saving_comes_first():
    run = profile(*whole_process("blob_and_compiler"))
    assert [advice["kind"] for advice in run.report["advice"]] == ["load-spike", "compiler-loaded"]
    assert run.stderr.index("load-spike") < run.stderr.index("compiler-loaded")


@pytest.fixture
def files():
    whole_process()
    return FILES


def leave_out_compiler(program, *arguments, env=None):
    """Edits the program as the advice says. It must print the same, and be that much smaller."""
    before = profile(sys.executable, program, *arguments, env=env, flags=ONLY_OBSERVE)
    advice = one(advice_of(before, "compiler-loaded"))
    message = advice["message"]
    assert "remove any import of tvm.relax" in message and "tvm.runtime.vm" in message
    calls = "; ".join(["import ctypes", *re.findall(r"ctypes\.CDLL\(.*?\)", message)])
    source = program.read_text().replace("from tvm.relax import", "from tvm.runtime.vm import")
    Path("cured.py").write_text(source.replace("# at: import", f"; {calls}"))
    env = (env or {}) | dict(re.findall(r"set (\w+)=(\w+)", message))
    after = profile(sys.executable, "cured.py", *arguments, env=env, flags=ONLY_OBSERVE)
    assert after.stdout.splitlines()[:-1] == before.stdout.splitlines()[:-1] != []
    saved = high_water_mark(before.stdout) - high_water_mark(after.stdout)
    assert saved == pytest.approx(advice["saves_bytes"], rel=0.25)
    assert after.report["advice"] == []
    return advice


@pytest.mark.parametrize("version", [None, *OLDER])
def test_a_model_that_sorts_does_without_the_compiler(files, version):
    env = {"PYTHONPATH": ROOT / f".cache/wheels/{version}"} if version else {}
    if version:
        files = Path.cwd()
        execute(sys.executable, WORKLOADS / "whole_process_files.py", files, "small", env=env)
    advice = leave_out_compiler(IMPORTS, files, "sorts", env=env)
    assert advice["python_line"] == f"{IMPORTS}:{line_of(IMPORTS.name, 'import')}"


@pytest.mark.parametrize(("case", "needs_cuda"), [("on_gpu", True), ("rpc_client", False)])
def test_only_a_local_gpu_needs_its_runtime(files, cuda_driver, case, needs_cuda):
    advice = leave_out_compiler(IMPORTS, files, case, env={"LD_LIBRARY_PATH": cuda_driver})
    assert ("cuda" in advice["message"].lower()) == needs_cuda


def test_the_compiler_is_found_beside_a_stand_in_for_torch(files):
    """Like torch's import, this one allocates from so many places that the ledger folds some."""
    crowd = """
for line in range(14000):
    exec(compile("bytearray(1 << 16)", f"{line:01000}", "exec"))
"""
    program = Path("crowded.py")
    program.write_text(crowd + IMPORTS.read_text())
    run = profile(sys.executable, program, files, "sorts")
    library = part_bytes(run.report, "file", name=str(COMPILER))
    assert one(advice_of(run, "compiler-loaded"))["saves_bytes"] >= library > 0


@pytest.mark.parametrize(
    "case",
    [
        ["makes_target"],
        ["runs", "distinct"],
        ["runs", "checked"],
        ["compiles_in_fork"],
        ["compiles_in_child"],
    ],
    ids="-".join,
)
def test_a_program_that_needs_the_compiler_keeps_it(files, case):
    run = profile(sys.executable, IMPORTS, files, *case)
    assert advice_of(run, "compiler-loaded") == []
    assert "compiler-loaded" not in run.stderr


def test_an_installed_package_keeps_the_compiler():
    package = Path("site-packages/engine.py")
    package.parent.mkdir()
    package.write_text(IMPORTS.read_text())
    program = f"import sys; sys.path += [{str(package.parent.resolve())!r}]; import engine"
    assert advice_of(profile(sys.executable, "-c", program), "compiler-loaded") == []
