"""What the machine has and lacks, and the environment in which the stages find it."""

import ctypes
import importlib.metadata
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A bundle's own programs and packages. Each folder of SPARE serves only a host that lacks it.
BIN, PACKAGES, SPARE = (ROOT / "carried" / name for name in ("bin", "packages", "spare"))

OWN_MODULES = ["clients/python", "clients/python/tests", "bench", "gpu-check"]

SPARE_NOTES = {
    "msgpack": "msgpack is missing. Its pure-Python form serves, which slows the eager benchmarks.",
    "scipy": "SciPy is missing. The few functions that the suite needs are written in NumPy.",
}


def _joined(*paths: object) -> str:
    return os.pathsep.join(str(path) for path in paths if path)


def _lacks(package: str) -> bool:
    return importlib.util.find_spec(package) is None


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _cuda_folders() -> list[Path]:
    """Those of NVIDIA's wheels, which PyTorch brings, and then that of an installed toolkit."""
    wheels = [lib for folder in sys.path for lib in sorted(Path(folder).glob("nvidia/*/lib"))]
    return [*wheels, Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64")]


def _missing_essentials() -> list[str]:
    missing = []
    compiler = os.environ.get("CC", "").strip() or "cc"
    if not shutil.which(compiler) and not shutil.which(shlex.split(compiler)[0]):
        missing.append(f"a C compiler ({compiler}), for the CPU's kernels: install gcc, or set CC")
    if _lacks("numpy") or int(importlib.metadata.version("numpy").split(".")[0]) < 2:
        missing.append(f"NumPy 2, in {sys.executable}")
    return [f"Nothing can run without {what}." for what in missing]


class Host:
    def __init__(self, device: str | None, peer: str) -> None:
        self.notes = _missing_essentials()
        self.lacks_essentials = bool(self.notes)
        has_driver = _has_cuda_driver()
        if not has_driver:
            self.notes.append("NVIDIA's driver is missing: libcuda.so.1 does not load.")
        # A bundle has no WebGPU.
        self.device = device or ("CUDA:0" if has_driver or BIN.exists() else "GPU:0")

        spare = [SPARE / name for name in SPARE_NOTES if _lacks(name)]
        self.notes += [SPARE_NOTES[folder.name] for folder in spare]
        own = [ROOT / folder for folder in OWN_MODULES]
        # PyTorch keeps the libraries that it would find by itself.
        self.peer_environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TENSORWIRE_")
        }
        self.environment = {
            **self.peer_environment,
            "PATH": _joined(BIN, os.environ.get("PATH")),
            "PYTHONPATH": _joined(*own, PACKAGES, *spare, os.environ.get("PYTHONPATH")),
            "LD_LIBRARY_PATH": _joined(os.environ.get("LD_LIBRARY_PATH"), *_cuda_folders()),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONUNBUFFERED": "1",
            "TENSORWIRE_TEST_DEVICE": self.device,
            # A device that is missing is then a failure, and not a skip.
            "CI": "true",
        }

        self.peer = peer
        listing = [peer, str(ROOT / "bench/run.py"), "--list"]
        on_device = {**self.peer_environment, "TENSORWIRE_DEVICE": self.device}
        self.has_peer = "torch-eager" in self._output(*listing, environment=on_device)
        if not self.has_peer:
            self.notes.append(f"PyTorch is missing from {peer}, or sees no GPU. There is no peer.")

    def has_gpu(self) -> bool:
        command = ["tensorwire", "doctor", "--device", "GPU:0"]
        return self.device != "GPU:0" or bool(self._output(*command, environment=self.environment))

    @staticmethod
    def _output(*command: str, environment: dict[str, str]) -> str:
        """Empty if the command fails."""
        try:
            output = subprocess.check_output(
                command, env=environment, stderr=subprocess.DEVNULL, text=True, timeout=60
            )
        except (OSError, subprocess.SubprocessError):
            return ""
        return output.strip()
