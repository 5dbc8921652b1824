"""The versions of CPython that this machine has."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import WORKLOADS
from wheel_paths import ROOT

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
SCRIPT = WORKLOADS / "python_lines.py"


def find_python(version):
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [
        *ROOT.glob(f".cache/pythons/{version}/bin/{name}"),
        *pyenv.glob(f"versions/{version}.*/bin/{name}"),
    ]
    for candidate in filter(None, [*candidates, shutil.which(name)]):
        if (
            subprocess.run(
                [candidate, "-c", "import ctypes"], capture_output=True, check=False
            ).returncode
            == 0
        ):
            return candidate
    pytest.skip(f"Python {version} is not installed")
