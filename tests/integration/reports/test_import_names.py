"""Memory that an import took is named after the import, except in the JSON."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import MIB, profile, tvmem
from support.made_reports import APP, frames, host_site, loading_model, part, save

PACKAGES = "/venv/lib/python3.12/site-packages"
LINE = "<module> (model.py:3)"


def python_frame(function, file, **more):
    return {"function": function, "file": file, "line": 1, "python": True} | more


def import_site(mib, file, kind="block"):
    importlib = python_frame("_find_and_load", "<frozen importlib._bootstrap>", plumbing=True)
    body = [python_frame("<module>", file, plumbing=True)] if file else []
    stack = [*body, importlib, importlib, *frames(("<module>", 3))]
    return host_site(kind, mib, ("<module>", 3), frames=stack)


def with_line(*sites):
    report = loading_model() | {"host_sites": list(sites)}
    report["rss_peak"]["parts"][1] = part("host", LINE, 280, python_line=f"{APP}:3")
    return report


def host_part(report):
    return re.search(r"280.0 MiB  host +(.*)", tvmem("report", save(report)).stdout)[1]


@pytest.mark.parametrize(
    ("files", "statement"),
    [
        ([f"{PACKAGES}/tvm/__init__.py"], "import tvm"),
        ([f"{PACKAGES}/tvm/__init__.py", f"{PACKAGES}/tvm/relax/vm.py"], "import tvm.relax.vm"),
        ([f"{PACKAGES}/tvm/__init__.py", f"{PACKAGES}/tvm_ffi/__init__.py"], "import tvm, tvm_ffi"),
        ([f"{PACKAGES}/{name}.py" for name in "abcde"], "import a, b, c, ..."),
        (["/usr/lib/python3.11/xml/dom/minidom.py", None], "import xml.dom.minidom"),
        (["/home/me/tvm/python/tvm/relax/__init__.py"], "import tvm.relax"),
        (["/elsewhere/package/__init__.py"], "import package"),
        (["<frozen os>"], "import os"),
        ([None], "an import in model"),
    ],
)
def test_the_module_comes_from_the_stack(files, statement):
    report = with_line(*(import_site(10, file) for file in files))
    assert host_part(report) == f"{statement} (model.py:3)"


def test_an_extension_is_named_by_its_file():
    report = with_line(import_site(10, None))
    file = f"{PACKAGES}/fast/_core.cpython-312-x86_64-linux-gnu.so"
    report["rss_peak"]["parts"][2] = part("file", file, 100, python_line=f"{APP}:3")
    assert host_part(report) == "import fast._core (model.py:3)"


def test_a_line_that_does_more_than_import_keeps_its_name():
    array = host_site("block", 200, ("<module>", 3))
    assert host_part(with_line(import_site(80, f"{PACKAGES}/tvm/__init__.py"), array)) == LINE


def test_the_sites_of_an_import_are_one_row():
    def importing(mib):
        kinds = ["block", "mapping", "library"]
        return with_line(*(import_site(mib, f"{PACKAGES}/tvm/__init__.py", k) for k in kinds))

    paths = save(importing(10), "before.json"), save(importing(30), "after.json")
    row = r"\+60.0 MiB +30.0 MiB +90.0 MiB +0 B  import tvm \(model.py:3\)"
    assert re.match(row, tvmem("diff", *paths).stdout.split("host site\n")[1].lstrip())
    assert re.search(r"90.0 MiB .* import tvm \(model.py:3\)\n", tvmem("top", paths[1]).stdout)
    changes = json.loads(tvmem("diff", "--format", "json", *paths).stdout)["host_sites"]
    assert [(row["name"], row["peak_change"]) for row in changes] == [(LINE, 20 * MIB)] * 3


def test_real_imports_are_named_after_the_source_has_gone():
    package = Path("site-packages/shop")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "tables.py").write_text("prices = b'x' * (64 << 20)")
    Path("serve.py").write_text("from shop.tables import prices\nimport tvm\n")
    run = profile(sys.executable, "serve.py", env={"PYTHONPATH": package.parent.resolve()})
    Path("serve.py").unlink()
    for text in [
        run.stderr,
        tvmem("report", "run.ledger").stdout,
        tvmem("top", "run.ledger").stdout,
        tvmem("check", "--max-rss", "1M", "run.ledger", status=1).stdout,
        tvmem("report", "--format", "html", "run.ledger").stdout,
    ]:
        assert "import shop.tables (serve.py:1)" in text and "import tvm (serve.py:2)" in text
    page = tvmem("report", "--format", "html", "run.ledger").stdout
    data = json.loads(re.search(r'application/json">(.*?)</script>', page, re.DOTALL)[1])
    assert "import tvm (serve.py:2)" in [row["python_line"] for row in data["rss_peak"]["parts"]]
    assert "import tvm (serve.py:2)" in data["views"]["names"]
    assert "compiler is imported at serve.py:2 and" in run.stderr
    assert "serve.py:2, import tvm\n" in tvmem("report", "--by", "line", "run.ledger").stdout
    assert "<module> (serve.py:2)" in [part["name"] for part in run.report["rss_peak"]["parts"]]
    for by in ["site", "line"]:
        assert (
            "import shop" not in tvmem("report", "--format=json", "--by", by, "run.ledger").stdout
        )
