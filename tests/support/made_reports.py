"""JSON reports made by hand, whose right answers are plain to see."""

import json
from pathlib import Path

from support import MIB, SAMPLES, TENSOR

APP = "/app/model.py"


def frames(*calls):
    """Each call is a function and a line, innermost first."""
    return [{"function": name, "file": APP, "line": line, "python": True} for name, line in calls]


def place(*calls):
    function, line = calls[0]
    return {
        "location": f"{function} (model.py:{line})",
        "python_line": f"{APP}:{line}",
        "frames": frames(*calls),
    }


def site(mib, *calls, **more):
    size = mib * MIB
    counts = {"allocations": 1, "bytes_at_peak": size, "live_bytes": 0, "largest_bytes": size}
    return {"scope": TENSOR} | place(*calls) | counts | more


def host_site(kind, mib, *calls, **more):
    counts = {"allocations": 2, "bytes_at_rss_peak": mib * MIB, "live_bytes": 0}
    return {"kind": kind, "sampled": kind == "sampled"} | place(*calls) | counts | more


def part(kind, name, mib, **more):
    return {"kind": kind, "name": name, "bytes": mib * MIB} | more


def loading_model():
    """720 MiB of RSS: 300 of tensors, their copy from NumPy, a mapped file and a heap."""
    report = json.loads((SAMPLES / "v1.json").read_text())
    report["totals"] |= {
        "peak_bytes": 300 * MIB,
        "live_bytes": 0,
        "held_bytes": 9 * MIB,
        "idle_bytes": 9 * MIB,
        "peak_rss_bytes": 720 * MIB,
        "rss_bytes": 77 * MIB,
    }
    return report | {
        "finished": True,
        "hooks": [*report["hooks"], "host"],
        "warnings": [],
        "rss_peak": {
            "bytes": 720 * MIB,
            "seconds": 1.5,
            "location": "copy (model.py:20)",
            "parts": [
                part("tvm", "tensors", 300),
                part("host", "read (model.py:10)", 280, python_line=f"{APP}:10"),
                part("file", "/app/weights.bin", 100, python_line=f"{APP}:5", reclaimable=True),
                part("heap", "small blocks", 30),
                part("unknown", "the rest", 10),
            ],
        },
        "advice": [
            {"kind": "untouched", "saves_bytes": 512 * MIB, "message": "lower the bound."},
            {"kind": "load-spike", "saves_bytes": 280 * MIB, "message": "load one by one."},
        ],
        "sites": [site(300, ("copy", 20), ("main", 31), allocations=500, blocks_at_peak=174)],
        "host_sites": [
            host_site("block", 280, ("read", 10), ("main", 30), live_bytes=MIB),
            host_site("file", 100, ("attach", 5), ("main", 29)),
            host_site("sampled", 20, ("parse", 15), ("main", 30)),
        ],
        "shapes": [
            {
                "device": "cpu",
                "dtype": "float32",
                "shape": [512, 512],
                "block_bytes": MIB,
                "blocks_at_peak": 172,
                "bytes_at_peak": 172 * MIB,
            },
            {
                "device": "cpu",
                "block_bytes": 60 * MIB,
                "blocks_at_peak": 2,
                "bytes_at_peak": 120 * MIB,
            },
        ],
    }


def with_sites(*sites):
    return loading_model() | {"sites": list(sites)}


def with_text_everywhere(text):
    report = loading_model()
    report["rss_peak"]["location"] = text
    report["rss_peak"]["parts"][0] |= {"kind": text, "name": text, "python_line": text}
    report["advice"][0] |= {"kind": text, "message": text}
    report["host_sites"][0] = host_site(text, 280, (text, 1), python_line=text)
    report["shapes"][0]["dtype"] = text
    return report


def save(report, name="made.json"):
    Path(name).write_text(json.dumps(report))
    return name
