"""Measures tvmem against its targets, and prints the tables of docs/performance.md.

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
    Metric,
    Sample,
    Spread,
    Variant,
    interleave,
    median,
    ratio,
)

MIB = 1 << 20
WORK = wheel_paths.ROOT / "build/bench"
MICRO = str(WORK / "micro")
MODEL = [sys.executable, str(wheel_paths.ROOT / "scripts/bench_model.py")]
HOST_WORK = [sys.executable, str(wheel_paths.ROOT / "scripts/bench_host.py")]
MALLOCS = {"mimalloc": "libmimalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
TVMEM = {"LD_PRELOAD": SHIM}

targets: list[str] = []
details: list[str] = []


def seconds(sample: Sample) -> float:
    return float(sample["seconds"] / sample.get("operations", 1))


def peak_rss(sample: Sample) -> float:
    return float(sample["peak_rss"])


def growth(sample: Sample) -> float:
    return float(sample["rss_growth"])


def judge(work: str, what: str, figure: Spread, most: float) -> None:
    outcome = "met" if round(figure.median, 2) <= most else "**missed**"
    targets.append(f"| {work} | {what} | at most {most:g} | {figure} | {outcome} |")


def duration(value: float) -> str:
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e3, "ms"), (1e9, "ns")] if value * s >= 0.1)
    return f"{value * scale:.2f} {unit}" if unit != "ns" else f"{value * scale:.0f} ns"


def measure(title: str, variants: list[Variant], rounds: int, memory: Metric | None = None) -> None:
    interleave(title, variants, rounds)
    heading = "" if not memory else " RSS growth |" if memory is growth else " peak RSS |"
    details.append(f"\n| {title} | time | over {variants[0].name} |{heading}")
    details.append("|---|--:|--:|" + ("--:|" if memory else ""))
    for variant in variants:
        time = duration(median(variant, seconds))
        size = f" {median(variant, memory) / MIB:.1f} MiB |" if memory else ""
        relative = "" if variant is variants[0] else ratio(variant, variants[0], seconds)
        details.append(f"| {variant.name} | {time} | {relative} |{size}")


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
        peers = [v for v in variants if not v.name.startswith("tvmem")]
        fastest = min(peers, key=lambda variant: median(variant, seconds))
        over_use = Spread.of([growth(sample) / sample["peak_in_use"] for sample in ours.samples])
        judge(work, "RSS growth over peak in use", over_use, 1.5)
        judge(
            work, f"time over the fastest peer ({fastest.name})", ratio(ours, fastest, seconds), 1
        )


def large(rounds: int) -> None:
    variants = with_mallocs([MICRO, "large"])
    measure("allocate, fill and free 64 MiB", variants, rounds, growth)
    judge("64 MiB in a loop", "time over tcmalloc", ratio(variants[1], variants[-1], seconds), 1)


def workspace(rounds: int) -> None:
    for threads, work in [
        (1, "nested workspace, one thread"),
        (2, "nested workspace, two threads"),
    ]:
        variants = with_mallocs([MICRO, "workspace", str(threads)])
        measure(f"{work}, per block", variants, rounds)
        judge(work, "time over stock", ratio(variants[1], variants[0], seconds), 0.5)


def small(rounds: int) -> None:
    command = [MICRO, "small", "300000", "1"]
    stock, ours, *others = with_mallocs(command)
    stackless = Variant("tvmem, stacks off", command, TVMEM | {"TVMEM_STACKS": "0"})
    heaptrack = Variant("heaptrack", ["heaptrack", *command])
    measure("small tensor, 30 frames deep", [stock, ours, stackless, *others, heaptrack], rounds)
    judge("small tensors, stacks off", "time over stock", ratio(stackless, stock, seconds), 1)
    judge("small tensors, stacks on", "time over heaptrack", ratio(ours, heaptrack, seconds), 0.25)


def named_share(report: Sample) -> float:
    """The percentage of the peak that has an operator, or a line of the benchmark's own script."""
    named = [
        site["bytes_at_peak"]
        for site in report["sites"]
        if site["operator"] or (site["python_line"] or "").startswith(MODEL[1])
    ]
    return float(100 * sum(named) / report["totals"]["peak_bytes"])


def compile_model() -> None:
    if not (WORK / "varied.so").exists():
        subprocess.run([*MODEL, "compile", str(WORK)], check=True, stdout=sys.stderr)


def model(rounds: int) -> None:
    compile_model()
    for shape, most_time, most_rss in [("fixed", 1.02, 1.05), ("varied", 1, 1)]:
        work = f"MiniLM, {shape} length"
        variants = with_peers([*MODEL, shape, str(WORK)])
        measure(work, variants, max(2, (rounds + 1) // 2), peak_rss)  # these runs are long
        if len({sample["output"] for variant in variants for sample in variant.samples}) != 1:
            sys.exit("bench: the model's outputs differ between runs")
        stock, ours = variants[:2]
        judge(work, "time over stock", ratio(ours, stock, seconds), most_time)
        judge(work, "peak RSS over stock", ratio(ours, stock, peak_rss), most_rss)
        unnamed = 100 - named_share(ours.samples[0]["report"])
        judge(work, "% of the peak without an operator or user's line", Spread.of([unnamed] * 2), 5)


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
        Variant(f"{count} allocations, {live} live", [MICRO, "small", str(count), str(live)], TVMEM)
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
    subprocess.run(["g++", "-O2", "-g", source / "micro.cc", "-o", MICRO, *flags], check=True)
    startup_build = ["-O2", "-D_GNU_SOURCE", str(source / "startup.c"), "-o", str(WORK / "startup")]
    subprocess.run(["gcc", *startup_build], check=True)


def main() -> None:
    parts: list[Callable[[int], None]] = [
        dynamic,
        large,
        workspace,
        small,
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
    print("| work | figure | target | measured | |\n|---|---|---|---|---|")
    print("\n".join(targets + details))


if __name__ == "__main__":
    main()
