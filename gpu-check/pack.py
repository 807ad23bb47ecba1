"""Packs the check, with Node and the packages that it needs, into one file that Python runs."""

import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from host import BIN, PACKAGES, ROOT, SPARE

IS_UNPACKED = BIN.exists()
MOST_BYTES = 64 << 20

PROJECT = [
    *("package.json", "tsconfig.json", "pyproject.toml", "api/ops.json", "docs/gpu.md"),
    *("dist", "src", "test/support.ts", "test/devices/gpu", "bench", "gpu-check"),
    *("clients/python/tensorwire", "examples/digits.py", "examples/digits.csv"),
    *(f"clients/python/tests/{name}" for name in ("conftest.py", "test_ops.py")),
    *(f"clients/python/tests/{name}" for name in ("op_rows", "on_device")),
]
# The server's, and the loader that runs the kernels' tests.
NODE_PACKAGES = ".prod, #tsx, #tsx *"
# WebGPU's alone would fill the bundle.
LEFT_OUT = {"tensorwire", "webgpu"}
PYTHON_PACKAGES = [
    "pytest",
    "pytest-xdist",
    "execnet",
    "iniconfig",
    "packaging",
    "pluggy",
    "pygments",
]
# pytest needs these on Python 3.10 alone.
if sys.version_info < (3, 11):
    PYTHON_PACKAGES += ["exceptiongroup", "tomli", "typing_extensions"]

UNNEEDED = re.compile(r"\.(d\.[cm]?ts|map|pyc)$")

# A file here, and where it goes in the bundle.
Member = tuple[Path, Path]


def _in_place(path: Path) -> Iterator[Member]:
    return ((file, file) for file in ([path] if path.is_file() else sorted(path.rglob("*"))))


def _python_package(name: str, folder: Path) -> Iterator[Member]:
    """Without compiled modules, which would suit one version of Python."""
    for file in importlib.metadata.files(name) or []:
        if ".." not in file.parts and file.suffix != ".so":
            yield Path(file.locate()), folder / file


def _node() -> Path:
    node = Path(shutil.which("node") or "node").resolve()
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("A bundle carries this machine's Node, so it must be packed on Linux x86-64.")
    if re.search(r"lib(node|uv|icu)", subprocess.check_output(["ldd", node], text=True)):
        sys.exit(f"{node} needs libraries of its own. Put a build from nodejs.org first on PATH.")
    return node


def _members() -> Iterator[Member]:
    yield _node(), BIN / "node"
    yield ROOT / "gpu-check/unpack.py", ROOT / "__main__.py"
    yield ROOT / "gpu-check/tensorwire", BIN / "tensorwire"
    yield ROOT / "gpu-check/special.py", SPARE / "scipy/scipy/special.py"
    found = json.loads(subprocess.check_output(["npm", "query", NODE_PACKAGES], cwd=ROOT))
    for path in PROJECT + [each["location"] for each in found if each["name"] not in LEFT_OUT]:
        yield from _in_place(ROOT / path)
    for name in PYTHON_PACKAGES:
        yield from _python_package(name, PACKAGES)
    yield from _python_package("msgpack", SPARE / "msgpack")


def write(path: Path) -> None:
    members = {place: file for file, place in _members() if not UNNEEDED.search(file.name)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for place, file in members.items():
            if file.is_file():
                bundle.write(file, place.relative_to(ROOT))
    size = path.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"{path} has {size >> 20} MiB, and must stay under {MOST_BYTES >> 20}.")
    print(f"Wrote {path}, of {size / 2**20:.1f} MiB. Run it with `python3 {path.name}`.")
