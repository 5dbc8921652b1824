"""`tvmem ab`. No test here depends on which variant is faster."""

import json
from pathlib import Path

from support import python_case, tvmem


def ab(*arguments, **options):
    return json.loads(tvmem("ab", "--format", "json", *arguments, **options).stdout)


def test_the_default_takes_less_memory_than_stock(libraries):
    result = ab(
        "--runs",
        "3",
        "--warmup",
        "0",
        "--check-output",
        "--",
        *python_case(libraries, "dynamic_shapes"),
    )
    stock, default = result["variants"]
    assert (stock["name"], default["name"], result["verdict"]["smallest"]) == (
        "stock",
        "default",
        "default",
    )
    assert default["peak_rss_bytes"]["ratio"] < 0.8
    assert default["page_faults"]["median"] > 0 and default["cpu_seconds"]["median"] > 0
    assert stock["held_over_in_use"] is None and 1 <= default["held_over_in_use"]["median"] < 3


def test_a_variant_against_itself_names_no_winner(conditions):
    verdict = ab("-a", "split", "-a", "split", "--runs", "21", "--", conditions, "plain")["verdict"]
    assert verdict == {
        "comparisons": ["split against split: no measurable difference"],
        "fastest": None,
        "smallest": None,
    }


def test_each_kind_of_variant_gets_its_environment_in_turn():
    libraries = '${LD_PRELOAD:+$(echo $LD_PRELOAD | grep -o "lib[a-z_]*.so" | xargs) }'
    log = f'echo "{libraries}$TVMEM_ALLOCATOR $TVMEM_WORKSPACE $TVMEM_STACKS" >> log'
    names = ["stock", "split+pool", "tcmalloc", "naive+mimalloc", "libjemalloc"]
    done = tvmem("ab", "--runs", "1", *(f"-a{name}" for name in names), "--", "sh", "-c", log)
    lines = Path("log").read_text().splitlines()
    assert lines[:5] == [
        "jemalloc jemalloc 0",
        "libtvmem.so split pool 0",
        "libtcmalloc_minimal.so jemalloc jemalloc 0",
        "libtvmem.so libmimalloc.so naive bump 0",
        "libjemalloc.so jemalloc jemalloc 0",
    ]
    assert lines[5:] == lines[1:5] + lines[:1]
    assert "run 1/1: tcmalloc" in done.stderr and "no TVM allocation" in done.stdout


def test_a_failed_variant_is_shown_and_never_ranked():
    script = 'test $TVMEM_ALLOCATOR != split || { echo "<b>|oops" >&2; exit 3; }; sleep 0.02'
    arguments = ["-a", "split", "-a", "tvm", "-a", "naive", "--runs", "3", "--", "sh", "-c", script]
    result = ab(*arguments, status=1)
    assert result["variants"][0]["failure"] == "exit status 3: <b>|oops"
    assert result["variants"][0]["wall_seconds"] is None
    assert result["baseline"] == "tvm" and "split" not in json.dumps(result["verdict"])
    assert (
        "| split | failed: exit status 3: &lt;b&gt;\\|oops |"
        in tvmem("ab", "--format", "markdown", *arguments, status=1).stdout
    )


def test_a_library_that_does_not_load_fails():
    Path("broken.so").write_text("not a library")
    assert (
        "cannot be preloaded"
        in ab("-a", "./broken.so", "--", "true", status=1)["variants"][1]["failure"]
    )


def test_differing_output_is_caught_on_request():
    command = ["--runs", "1", "--", "sh", "-c", "echo $LD_PRELOAD"]
    ab(*command)
    assert (
        "differs from that of stock"
        in ab("--check-output", *command, status=1)["variants"][1]["failure"]
    )
