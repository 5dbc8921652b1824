"""Measures tvmem against its targets: prints the table of docs/performance.md, and the details.

Each ratio is the median over rounds, with its quartiles. A target is judged by the median.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable

import wheel_paths
from bench_runner import (
    HOST_SHIM,
    SHIM,
    TOOL,
    Sample,
    Spread,
    Variant,
    interleave,
    median,
    ratio,
)
from bench_tables import (
    MIB,
    details,
    duration,
    final_rss,
    growth,
    judge,
    measure,
    peak_rss,
    print_all,
    seconds,
    state,
)

WORK = wheel_paths.ROOT / "build/bench"
MICRO = str(WORK / "micro")
EMPTY_KERNEL = str(WORK / "empty_kernel.so")
MODEL, HOST_WORK, SMALL, DECODE, LANGUAGE = (
    [sys.executable, str(wheel_paths.ROOT / f"scripts/bench_{name}.py")]
    for name in ["model", "host", "small", "decode", "language"]
)
MALLOCS = {"mimalloc": "libmimalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
TVMEM = {"LD_PRELOAD": SHIM}


def fewer(rounds: int) -> int:
    """For runs that are long."""
    return max(2, (rounds + 1) // 2)


def with_peers(command: list[str]) -> list[Variant]:
    """Stock TVM, tvmem, and each malloc over each of TVM's allocators (the last argument)."""
    pooled, naive = [*command, "pooled"], [*command, "naive"]
    variants = [Variant("stock", pooled), Variant("tvmem", pooled, TVMEM)]
    variants.append(Variant("tvmem, bypass only", pooled, TVMEM | {"TVMEM_ALLOCATOR": "naive"}))
    variants.append(Variant("glibc, naive", naive))
    for name, library in MALLOCS.items():
        variants.append(Variant(f"{name}, pooled", pooled, {"LD_PRELOAD": library}))
        variants.append(Variant(f"{name}, naive", naive, {"LD_PRELOAD": library}))
    return variants


def with_mallocs(command: list[str]) -> list[Variant]:
    others = [Variant(name, command, {"LD_PRELOAD": path}) for name, path in MALLOCS.items()]
    return [Variant("stock", command), Variant("tvmem", command, TVMEM), *others]


def dynamic(rounds: int) -> None:
    for order in ["random", "rising"]:
        work = f"dynamic shapes, {order}"
        variants = with_peers([MICRO, "dynamic", order])
        measure(f"{work}, per request", variants, rounds, growth)
        ours = variants[1]
        over_use = Spread.of([growth(sample) / sample["peak_in_use"] for sample in ours.samples])
        judge(work, "RSS growth over peak in use", over_use, 1.1)
        judge(work, "time over tcmalloc with naive", ratio(ours, variants[-1], seconds), 1)
        state(work, "time over stock", ratio(ours, variants[0], seconds))


def large(rounds: int) -> None:
    variants = with_mallocs([MICRO, "large"])
    measure("allocate, fill and free 64 MiB", variants, rounds, growth)
    judge("64 MiB in a loop", "time over tcmalloc", ratio(variants[1], variants[-1], seconds), 1)


def against_stock(work: str, command: list[str], rounds: int, most: float) -> None:
    stock, ours, *_ = variants = with_mallocs(command)
    measure(work, variants, rounds)
    judge(work, "time over stock", ratio(ours, stock, seconds), most)


def workspace(rounds: int) -> None:
    for count, most in [(3, 0.4), (1000, 1), (10000, 1.5)]:
        against_stock(
            f"workspace over {count:,} kernels", [MICRO, "kernels", str(count)], rounds, most
        )
    against_stock("nested workspace, two threads", [MICRO, "workspace", "2"], rounds, 0.5)


def small(rounds: int) -> None:
    for work, command in [
        ("small tensor from C++", [MICRO, "small", "2000000", "1", "1"]),
        ("small tensor from Python", SMALL),
        ("small tensor on two threads", [MICRO, "small", "2000000", "1", "2"]),
        ("small tensor passed to an empty kernel", [MICRO, "passed", "1000000", EMPTY_KERNEL]),
        ("small tensor freed on another thread", [MICRO, "handoff", "1000000"]),
    ]:
        against_stock(work, command, rounds, 1)
    command = [MICRO, "small", "300000", "1", "1"]
    theirs, ours = Variant("heaptrack", ["heaptrack", *command]), Variant("tvmem", command, TVMEM)
    measure("small tensor, beside heaptrack", [theirs, ours], rounds)
    judge("small tensor from C++", "time over heaptrack", ratio(ours, theirs, seconds), 0.25)


def sizes(rounds: int) -> None:
    work = "each size in turn, one tensor in 64 kept"
    stock, ours, *_ = variants = with_mallocs([MICRO, "sizes"])
    measure(work, variants, rounds, final_rss)
    judge(work, "RSS at the end over stock", ratio(ours, stock, final_rss), 1.1)
    state(work, "highest RSS growth over stock", ratio(ours, stock, growth))
    state(work, "time over stock", ratio(ours, stock, seconds))


def compile_once(script: list[str], last_file: str) -> None:
    if not (WORK / last_file).exists():
        subprocess.run([*script, "compile", str(WORK)], check=True, stdout=sys.stderr)


def require_equal_outputs(variants: list[Variant]) -> None:
    if len({sample["output"] for variant in variants for sample in variant.samples}) != 1:
        sys.exit("bench: the model's outputs differ between runs")


def load_seconds(sample: Sample) -> float:
    return float(sample["load_seconds"])


def decode(rounds: int) -> None:
    compile_once(DECODE, "decode.so")
    work, command = "decode step", [*DECODE, "run", str(WORK)]
    glibc = Variant("glibc, hugetlb=1", command, {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"})
    stock, ours, *_ = variants = [*with_mallocs(command), glibc]
    measure(work, variants, fewer(rounds), peak_rss)
    require_equal_outputs(variants)
    for what, metric, most in [
        ("time", seconds, 0.9),
        ("load time", load_seconds, 1.1),
        ("peak RSS", peak_rss, 1.02),
    ]:
        judge(work, f"{what} over stock", ratio(ours, stock, metric), most)
        state(work, f"the same for {glibc.name}", ratio(glibc, stock, metric))


def language(rounds: int) -> None:
    compile_once(LANGUAGE, "language.so")
    work, command = "DistilGPT2, a token", [*LANGUAGE, "run", str(WORK)]
    naive = Variant("naive", [*command, "naive"])
    stock, ours, *_ = variants = [*with_mallocs([*command, "pooled"]), naive]
    measure(work, variants, fewer(rounds), peak_rss)
    require_equal_outputs(variants)
    for what, metric in [("time", seconds), ("load time", load_seconds), ("peak RSS", peak_rss)]:
        state(work, f"{what} over stock", ratio(ours, stock, metric))
        state(work, "the same for naive", ratio(naive, stock, metric))


def named_share(report: Sample) -> float:
    """The percentage of the peak that has an operator, or a line of the benchmark's own script."""
    named = [
        site["bytes_at_peak"]
        for site in report["sites"]
        if site["operator"] or (site["python_line"] or "").startswith(MODEL[1])
    ]
    return float(100 * sum(named) / report["totals"]["peak_bytes"])


def compile_model() -> None:
    compile_once(MODEL, "varied.so")


def model(rounds: int) -> None:
    compile_model()
    for shape, most_time, most_rss in [("fixed", 1.02, 1.05), ("varied", 1, 1)]:
        work = f"MiniLM, {shape} length"
        variants = with_peers([*MODEL, shape, str(WORK)])
        measure(work, variants, fewer(rounds), peak_rss)
        require_equal_outputs(variants)
        stock, ours, _, naive = variants[:4]
        judge(work, "time over stock", ratio(ours, stock, seconds), most_time)
        judge(work, "peak RSS over stock", ratio(ours, stock, peak_rss), most_rss)
        state(work, "naive's time over stock", ratio(naive, stock, seconds))
        state(work, "naive's peak RSS over stock", ratio(naive, stock, peak_rss))
        unnamed = 100 - named_share(ours.samples[0]["report"])
        judge(work, "% of the peak without an operator or user's line", unnamed, 5)


def with_profilers(command: list[str]) -> list[Variant]:
    """Each takes native stacks. The command is a Python script."""
    memray = [command[0], "-m", "memray", "run", "--quiet", "--native"]
    return [
        Variant("stock", command),
        Variant("tvmem run", [TOOL, "run", "--", *command]),
        Variant("tvmem run --host off", [TOOL, "run", "--host", "off", "--", *command]),
        Variant("memray --native", [*memray, "-o", "memray.bin", *command[1:]]),
        Variant("heaptrack", ["heaptrack", *command]),
    ]


def host(rounds: int) -> None:
    compile_model()
    for work, command, most in [
        ("MiniLM", [*MODEL, "fixed", str(WORK), "pooled"], 1.03),
        ("a compile", [*HOST_WORK, "compile"], 1.15),
        ("NumPy temporaries", [*HOST_WORK, "temporaries"], 1.15),
    ]:
        stock, ours, *_ = variants = with_profilers(command)
        interleave(f"host recording, {work}", variants, rounds)
        details.append(f"\n| host recording, {work} | time | over stock | whole command |")
        details.append("|---|--:|--:|--:|")
        details.append(f"| stock | {duration(median(stock, seconds))} | | |")
        for variant in variants[1:]:
            timed = ratio(variant, stock, seconds)
            whole = ratio(variant, stock, lambda sample: sample["whole_seconds"])
            time = duration(median(variant, seconds))
            details.append(f"| {variant.name} | {time} | {timed} | {whole} |")
        judge(f"host recording, {work}", "time over stock", ratio(ours, stock, seconds), most)


def startup(rounds: int) -> None:
    stock, *ours = (
        Variant(name, [str(WORK / "startup"), library])
        for name, library in [("alone", ""), ("tvmem", SHIM), ("tvmem, host", HOST_SHIM)]
    )
    measure("a process with no TVM", [stock, *ours], rounds, peak_rss)
    for work, variant in zip(["no TVM", "no TVM, host recording"], ours, strict=True):
        pairs = list(zip(variant.samples, stock.samples, strict=True))
        for what, metric, scale in [("ms added", seconds, 1e3), ("MiB added", peak_rss, 1 / MIB)]:
            judge(work, what, Spread.of([(metric(a) - metric(b)) * scale for a, b in pairs]), 1)


def scaling(rounds: int) -> None:
    base, more, wider = (
        Variant(
            f"{count} allocations, {live} live", [MICRO, "small", str(count), str(live), "1"], TVMEM
        )
        for count, live in [(200000, 10000), (2000000, 10000), (200000, 100000)]
    )
    measure("scaling, per tensor", [base, more, wider], rounds)
    for work, variant in [
        ("ten times the allocations", more),
        ("ten times the live blocks", wider),
    ]:
        # "The same" allows 10%, about this benchmark's noise.
        judge(work, "cost per operation", ratio(variant, base, seconds), 1.1)
        judge(work, "ledger size", ratio(variant, base, lambda sample: sample["ledger_bytes"]), 1)


def build_workloads() -> None:
    WORK.mkdir(exist_ok=True)
    source = wheel_paths.ROOT / "tests/bench"
    flags = [*wheel_paths.COMPILE_FLAGS, *wheel_paths.LINK_FLAGS, *wheel_paths.RUNTIME_LIBRARIES]
    kernels = WORK / "kernels.o"
    subprocess.run(["gcc", "-O1", "-c", source / "kernels.c", "-o", kernels], check=True)
    subprocess.run(
        ["g++", "-O2", "-g", source / "micro.cc", kernels, "-o", MICRO, *flags], check=True
    )
    library_build = ["-O2", "-shared", "-fPIC", source / "empty_kernel.c", "-o", EMPTY_KERNEL]
    subprocess.run(["gcc", *map(str, library_build)], check=True)
    startup_build = ["-O2", "-D_GNU_SOURCE", str(source / "startup.c"), "-o", str(WORK / "startup")]
    subprocess.run(["gcc", *startup_build], check=True)


def main() -> None:
    parts: list[Callable[[int], None]] = [
        dynamic,
        large,
        workspace,
        small,
        sizes,
        decode,
        language,
        model,
        host,
        startup,
        scaling,
    ]
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="at least 2 (default 9)")
    parser.add_argument("--only", action="append", choices=names, help="repeatable")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    build_workloads()
    for part in parts:
        if not arguments.only or part.__name__ in arguments.only:
            part(arguments.rounds)
    print_all()


if __name__ == "__main__":
    main()
