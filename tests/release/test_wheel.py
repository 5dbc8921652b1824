"""The wheel of scripts/wheel: what it holds, and that it runs where nothing else is installed."""

import json
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from support import SAMPLES, WORKLOADS, arm, execute, one
from wheel_paths import ARM, PACKAGES, ROOT

PROCESSOR = "aarch64" if ARM else platform.machine()
CACHE = ROOT / ".cache/manylinux"
BUNDLED = {"libbz2", "libdw", "libelf", "libjansson", "liblzma"}
GLIBC = r"lib(c|dl|pthread)\.so\.\d|ld-linux.*"
TVM_AND_ITS_NEEDS = ["tvm*", "apache_tvm*", "numpy*", "ml_dtypes*", "typing_extensions*"]
# Inside a root.
PYTHON = ["/tmp/venv/bin/python", "-B"]
TOOL = "/tmp/venv/bin/tvmem"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if PROCESSOR == "x86_64" and not shutil.which("micromamba"):
        pytest.skip("glibc 2.28 needs micromamba")
    folder = tmp_path_factory.mktemp("wheel") / "a new folder"
    done = execute(ROOT / "scripts/wheel", *(["--arm"] if ARM else []), folder, timeout=900)
    assert done.stdout == f"{one(folder.iterdir())}\n"
    return one(folder.iterdir())


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    """What pip would put in a venv's root. pip itself refuses another processor's wheel."""
    target = tmp_path_factory.mktemp("unpacked")
    execute(sys.executable, "-m", "wheel", "unpack", "--dest", target, wheel)
    return one(target.glob("*/*.data/data"))


def binaries(prefix):
    return [prefix / "bin/tvmem", *prefix.glob("lib/**/*.so*")]


@pytest.mark.arm
def test_no_binary_needs_more_than_the_floor_in_the_docs(wheel, prefix):
    tag = one(set(re.findall(rf"manylinux_\d+_\d+_{PROCESSOR}", wheel.name)))
    row = one(line for line in (ROOT / "docs/install.md").open() if f"| `{tag}` |" in line)
    floor = int(re.search(r"\| 2\.(\d+) \|", row)[1])
    assert wheel.name.endswith(f"-py3-none-manylinux_2_{floor}_{PROCESSOR}.whl")
    versions = execute("readelf", "-VW", *binaries(prefix)).stdout
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", versions))) <= floor


@pytest.mark.arm
def test_the_preloaded_libraries_need_only_glibc(prefix):
    for name in ["libtvmem.so", "libtvmem-host.so"]:
        dynamic = execute("readelf", "-d", prefix / "lib" / name).stdout
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
        assert needed and all(re.fullmatch(GLIBC, library) for library in needed), needed
        assert "PATH" not in dynamic


@pytest.mark.arm
def test_all_that_is_bundled_has_a_notice(prefix):
    grafted = {path.name.partition("-")[0] for path in prefix.glob("lib/tvmem.libs/*")}
    assert grafted >= BUNDLED
    licences = one(prefix.parents[1].glob("*.dist-info/licenses"))
    for name in [*grafted, "jemalloc", "libunwind"]:
        assert f"\n{name}: " in (licences / "NOTICE").read_text()
        texts = "".join(path.read_text() for path in (licences / name).iterdir())
        assert "copyright" in texts.lower() and len(texts) > 500, name


@pytest.mark.arm
def test_the_tool_is_the_binary_itself_and_reads_a_ledger(prefix):
    tool = prefix / "bin/tvmem"
    assert tool.read_bytes().startswith(b"\x7fELF")
    command = [arm.EMULATE, tool] if ARM else [tool]
    assert execute(*command, "--library").stdout == f"{prefix}/lib/libtvmem.so\n"
    report = execute(*command, "report", "--format", "json", max(SAMPLES.glob("*.ledger")))
    assert json.loads(report.stdout)["totals"]["peak_bytes"] > 0


def test_dlsym_may_call_calloc(prefix, build):
    """glibc's does before 2.34. The root "oldest" has the later dlsym, hence the stand-in."""
    standin = build("standin_old_dlsym.so", "standin_old_dlsym.c")
    preload = f"{prefix}/lib/libtvmem-host.so:{standin}"
    assert execute("sh", "-c", "echo ran", env={"LD_PRELOAD": preload}).stdout == "ran\n"


def test_a_library_without_a_notice_stops_the_build():
    Path("tvmem-1.data/data/lib/tvmem.libs").mkdir(parents=True)
    Path("tvmem-1.data/data/lib/tvmem.libs/libnew-0123abcd.so.1").touch()
    done = execute(sys.executable, ROOT / "scripts/packaging/wheel_notices.py", ".", status=1)
    assert "libnew-0123abcd.so.1 is bundled, and has no row" in done.stderr


@pytest.mark.parametrize("arguments", [[], ["--arm"], ["--help"], ["one", "two"]])
def test_bad_usage(arguments):
    assert "usage: " in execute(ROOT / "scripts/wheel", *arguments, status=2).stderr


class Root:
    """A root from scripts/setup. `home` is mounted on /tmp, and the paths in `lent` in /mnt."""

    def __init__(self, name, home):
        self.path, self.home = (CACHE / name).resolve(), home
        self.lent = {}

    def run(self, *command, status=0, **env):
        mnt = self.path / "mnt"
        steps = [
            ["mount", "--rbind", "/dev", self.path / "dev"],
            ["mount", "--rbind", "/proc", self.path / "proc"],
            ["mount", "--bind", self.home, self.path / "tmp"],
            ["mount", "-t", "tmpfs", "none", mnt],
            *(["mount", "--mkdir", "--bind", path, mnt / name] for name, path in self.lent.items()),
        ]
        # Python stands in for env, which the root lacks.
        launch = "import json, os; a = os.sys.argv; os.execve(a[2], a[2:], json.loads(a[1]))"
        settings = json.dumps(
            {"HOME": "/tmp", "TVM_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"} | env
        )
        enter = ["exec", "unshare", f"--root={self.path}", "--wd=/tmp", "/usr/bin/python3", "-IBc"]
        steps.append([*enter, launch, settings, *command])
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return execute("unshare", "--map-root-user", "--mount", "sh", "-c", script, status=status)


@pytest.fixture(scope="module", params=["debian", "oldest"])
def root(request, tmp_path_factory, libraries):
    """Debian's glibc, or 2.28. Both have Python, and a venv with TVM and the wheel."""
    root = Root(request.param, tmp_path_factory.mktemp(request.param))
    if not (root.path / "made-from").exists():
        pytest.skip(f"scripts/setup --test did not make {root.path}")
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    entered = root.run("/usr/bin/python3", "-V", status=None)
    if entered.returncode:
        pytest.skip(f"cannot enter {root.path}: {entered.stderr.strip()}")
    for name in ["libdw", "libelf", "libjansson", "libunwind", "libjemalloc"]:
        assert not list(root.path.rglob(f"{name}.so*"))

    wheel = request.getfixturevalue("wheel")
    root.lent = {
        "wheel": wheel.parent,
        "site": PACKAGES,
        "workloads": WORKLOADS,
        "built": libraries,
    }
    root.run("/usr/bin/python3", "-Bm", "venv", "/tmp/venv")
    site = root.home / f"venv/lib/python{sysconfig.get_python_version()}/site-packages"
    for pattern in TVM_AND_ITS_NEEDS:
        for path in PACKAGES.glob(pattern):
            if not path.name.startswith("tvmem"):
                (site / path.name).symlink_to(f"/mnt/site/{path.name}")
    root.run(*PYTHON, "-m", "pip", "install", "--no-index", f"/mnt/wheel/{wheel.name}")
    return root


def test_the_root_has_the_glibc_that_it_stands_for(root):
    done = root.run(*PYTHON, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))")
    assert (done.stdout == "glibc 2.28\n") == (root.path.name == "oldest")


@pytest.mark.parametrize("how", ["run", "libtvmem.so", "libtvmem-host.so"])
def test_a_report_in_the_root(root, how):
    program = [*PYTHON, "/mnt/workloads/cases.py", "/mnt/built", "what_is_my_peak"]
    if how == "run":
        done = root.run(TOOL, "run", "--", *program)
    else:
        done = root.run(*program, LD_PRELOAD=f"/tmp/venv/lib/{how}")
    assert "peak 12.0 MiB" in done.stderr and "workspace   layer from" in done.stderr
    assert "what_is_my_peak (cases.py:" in done.stderr


def test_threads_forks_and_errors_in_the_root_are_those_of_stock(root):
    program = [*PYTHON, "/mnt/workloads/batch.py", "/mnt/built"]
    assert root.run(TOOL, "run", "--", *program).stdout == root.run(*program).stdout


def test_the_module_in_the_root(root):
    program = "import tvmem; print(tvmem.usage().rss_bytes > 0)"
    assert root.run(TOOL, "run", "--", *PYTHON, "-c", program).stdout == "True\n"
