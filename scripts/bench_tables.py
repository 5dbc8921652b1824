"""Turns the benchmark's samples into its table of targets, and a table for each workload."""

from bench_runner import Metric, Sample, Spread, Variant, interleave, median, ratio

MIB = 1 << 20

targets: list[str] = []
details: list[str] = []


def seconds(sample: Sample) -> float:
    return float(sample["seconds"] / sample.get("operations", 1))


def peak_rss(sample: Sample) -> float:
    return float(sample["peak_rss"])


def growth(sample: Sample) -> float:
    return float(sample["rss_growth"])


def final_rss(sample: Sample) -> float:
    return float(sample["rss"])


MEMORY_HEADINGS: dict[Metric, str] = {
    peak_rss: "peak RSS",
    growth: "RSS growth",
    final_rss: "RSS at the end",
}


def judge(work: str, what: str, figure: Spread | float, most: float) -> None:
    """A bare number is one sample."""
    value = figure.median if isinstance(figure, Spread) else figure
    shown = figure if isinstance(figure, Spread) else f"{figure:.2f}"
    outcome = "met" if round(value, 2) <= most else "**missed**"
    targets.append(f"| {work} | {what} | at most {most:g} | {shown} | {outcome} |")


def state(work: str, what: str, figure: Spread) -> None:
    """A figure that has no target."""
    targets.append(f"| {work} | {what} | | {figure} | |")


def duration(value: float) -> str:
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e3, "ms"), (1e9, "ns")] if value * s >= 0.1)
    return f"{value * scale:.2f} {unit}" if unit != "ns" else f"{value * scale:.0f} ns"


def measure(title: str, variants: list[Variant], rounds: int, memory: Metric | None = None) -> None:
    interleave(title, variants, rounds)
    heading = f" {MEMORY_HEADINGS[memory]} |" if memory else ""
    details.append(f"\n| {title} | time | over {variants[0].name} |{heading}")
    details.append("|---|--:|--:|" + ("--:|" if memory else ""))
    for variant in variants:
        time = duration(median(variant, seconds))
        size = f" {median(variant, memory) / MIB:.1f} MiB |" if memory else ""
        relative = "" if variant is variants[0] else ratio(variant, variants[0], seconds)
        details.append(f"| {variant.name} | {time} | {relative} |{size}")


def print_all() -> None:
    print("| work | figure | target | measured | |\n|---|---|---|---|---|")
    print("\n".join(targets + details))
