"""Loads a 1G checkpoint that TensorFlow wrote, with tensorwire and with TensorFlow. Needs Linux."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tensorwire as tw

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
BYTES = 1 << 30
RUNS = 5

WRITE = """
import sys, tensorflow as tf
count = int(sys.argv[2])
values = [tf.random.uniform([(1 << 28) // count]) for _ in range(count)]
names = [f"layer/{at}" for at in range(count)]
whole = [""] * count
tf.raw_ops.SaveV2(prefix=sys.argv[1], tensor_names=names, shape_and_slices=whole, tensors=values)
"""

READ = """
import sys, time, tensorflow as tf
start = time.perf_counter()
reader = tf.train.load_checkpoint(sys.argv[1])
values = [reader.get_tensor(name) for name in reader.get_variable_to_shape_map()]
print(time.perf_counter() - start)
"""


def in_peer(python: str, program: str, *arguments: str) -> str:
    ran = subprocess.run([python, "-c", program, *arguments], capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)
    return ran.stdout


def in_new_server(prefix: Path) -> tuple[float, int]:
    """The seconds, and the most memory that the whole server has ever held."""
    flags = ["--port", "0", "--log-level", "error", "--exit-with-stdin"]
    command = [str(SERVER), "serve", *flags, "--storage", str(prefix.parent)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout
        with tw.connect(run.stdout.readline().split()[-1]) as session:
            start = time.perf_counter()
            tensors = tw.io.load(prefix)
            session.sync()
            seconds = time.perf_counter() - start
            assert sum(4 * (tensor.size or 0) for tensor in tensors.values()) == BYTES
        [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
    return seconds, 1024 * int(peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has TensorFlow")
    parser.add_argument("--tensors", type=int, nargs="+", default=[1, 256, 4096])
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    for count in options.tensors:
        with tempfile.TemporaryDirectory() as folder:
            prefix = Path(folder) / "model"
            in_peer(options.peer, WRITE, str(prefix), str(count))
            runs = [
                (float(in_peer(options.peer, READ, str(prefix))), *in_new_server(prefix))
                for _ in range(options.runs)
            ]
        theirs, ours, memory = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{count:5} tensors: {ours:.2f} s against TensorFlow's {theirs:.2f} s "
            f"({ours / theirs:.2f}), in {memory / BYTES:.2f} times the checkpoint's size"
        )


if __name__ == "__main__":
    main()
