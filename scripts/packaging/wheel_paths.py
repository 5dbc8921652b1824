"""Where the installed TVM wheel keeps its libraries and headers, found without importing it.

With TVMEM_TEST_ARM set, it is the aarch64 wheel.
"""

import os
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARM = ROOT / ".cache/arm" if os.environ.get("TVMEM_TEST_ARM") else None
PACKAGES = ARM / "packages" if ARM else Path(sysconfig.get_path("purelib"))
LIBRARY_DIRECTORIES = [PACKAGES / "tvm/lib", PACKAGES / "tvm_ffi/lib"]
INCLUDE_DIRECTORIES = [
    PACKAGES / "tvm/include",
    PACKAGES / "tvm_ffi/include",
    ROOT / "tests/workloads/include",
]

COMPILE_FLAGS = ["-std=c++17", *(f"-isystem{path}" for path in INCLUDE_DIRECTORIES)]
LINK_FLAGS = [
    *(f"-L{path}" for path in LIBRARY_DIRECTORIES),
    *(f"-Wl,-rpath,{path}" for path in LIBRARY_DIRECTORIES),
    "-pthread",
]
RUNTIME_LIBRARIES = ["-ltvm_runtime", "-ltvm_ffi"]

if __name__ == "__main__":
    print("\n".join(COMPILE_FLAGS))
