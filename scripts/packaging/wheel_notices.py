"""Copies into an unpacked wheel the licences of all that it bundles. Called by scripts/wheel."""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

COMMON_LICENCES = Path("/usr/share/common-licenses")


class Component(NamedTuple):
    debian: str
    conda: str | None
    source: str


LINKED_IN = {
    "jemalloc": Component("libjemalloc-dev", None, "https://jemalloc.net"),
    "libunwind": Component("libunwind8", None, "https://github.com/libunwind/libunwind"),
}
GRAFTED = {
    "libbz2": Component("libbz2-1.0", "bzip2", "https://sourceware.org/bzip2"),
    "libdw": Component("libdw1", "elfutils", "https://sourceware.org/elfutils"),
    "libelf": Component("libelf1", "elfutils", "https://sourceware.org/elfutils"),
    "libjansson": Component("libjansson4", "jansson", "https://github.com/akheron/jansson"),
    "liblzma": Component("liblzma5", "liblzma", "https://tukaani.org/xz"),
    "libzstd": Component("libzstd1", "zstd", "https://github.com/facebook/zstd"),
}


def from_debian(root: Path, package: str) -> tuple[str, list[Path]]:
    """Debian's notice gives the common licences only by name. Some packages have a t64 suffix."""
    folders = [root / "usr/share/doc" / name for name in [package, package + "t64"]]
    notice = next((folder for folder in folders if folder.exists()), folders[0]) / "copyright"
    names = set(re.findall(r"common-licenses/([\w.-]*\w)", notice.read_text()))
    return f"Debian's {package}", [notice, *(COMMON_LICENCES / name for name in sorted(names))]


def from_conda(prefix: Path, package: str) -> tuple[str, list[Path]]:
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    record = next(record for record in records if record["name"] == package)
    texts = sorted(Path(record["extracted_package_dir"], "info/licenses").iterdir())
    if "LGPL-3" in record["license"]:  # which is a list of additions to the GPL
        texts.append(COMMON_LICENCES / "GPL-3")
    return f"conda-forge's {package} {record['version']} {record['build']}", texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("/"), help="where Debian's packages are")
    parser.add_argument("--conda", type=Path, help="the prefix that the grafted libraries are from")
    parser.add_argument("wheel", type=Path)
    arguments = parser.parse_args()

    bundled = dict(LINKED_IN)
    for library in sorted(arguments.wheel.glob("*.data/data/lib/tvmem.libs/*")):
        name = library.name.partition("-")[0]
        if name not in GRAFTED:
            sys.exit(f"scripts/wheel: {library.name} is bundled, and has no row in {__file__}")
        bundled[name] = GRAFTED[name]

    folder = next(arguments.wheel.glob("*.dist-info")) / "licenses"
    index = [
        "This wheel contains the software below. Each folder here has the terms for one.",
        "jemalloc and libunwind are inside lib/libtvmem*.so. The others are shared libraries",
        "in lib/tvmem.libs/, which only bin/tvmem loads, and which you may replace.",
        "",
    ]
    for name, component in bundled.items():
        if arguments.conda and component.conda:
            origin, texts = from_conda(arguments.conda, component.conda)
        else:
            origin, texts = from_debian(arguments.root, component.debian)
        (folder / name).mkdir(parents=True)
        for text in texts:
            shutil.copy(text, folder / name)
        index.append(f"{name}: {origin}; source at {component.source}")
    (folder / "NOTICE").write_text("\n".join(index) + "\n")


if __name__ == "__main__":
    try:
        main()
    except FileNotFoundError as error:
        sys.exit(f"scripts/wheel: a licence text is missing: {error.filename}")
