"""Times what `import tensorwire` adds to importing NumPy, each time in a new process."""

import statistics
import subprocess
import sys

RUNS = 21

PROBE = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import tensorwire
print(middle - start, time.perf_counter() - middle)
"""


def main() -> None:
    runs = [subprocess.check_output([sys.executable, "-c", PROBE]).split() for _ in range(RUNS)]
    numpy, added = (1e3 * statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    print(f"numpy takes {numpy:.0f} ms, and tensorwire adds {added:.0f} ms ({added / numpy:.2f})")


if __name__ == "__main__":
    main()
