"""Times the benchmarks on tensorwire, through HTTP, and on whichever peers are installed."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time

import engines
from programs import PROGRAMS

WARM_UP_SECONDS = 1.5
TIMED_SECONDS = 1.0
LEAST_STEPS = 5

# For each program: the median milliseconds of a step, and the first step's scalar.
Timings = dict[str, tuple[float, float]]


def time_engine(name: str) -> Timings:
    engine, timings = engines.load(name), {}
    for title, program in PROGRAMS.items():
        state, step = program(engine)
        step = engine.compile(step)
        scalars = []
        for seconds in (WARM_UP_SECONDS, TIMED_SECONDS):
            times: list[float] = []
            while len(times) < LEAST_STEPS or sum(times) < seconds:
                start = time.perf_counter()
                state, scalar = step(state)
                scalars.append(float(scalar))
                times.append(time.perf_counter() - start)
        timings[title] = (1e3 * statistics.median(times), scalars[0])
    return timings


def child(python: str, *arguments: str) -> str:
    """Each engine gets a process of its own, so that its threads do not disturb the next."""
    done = subprocess.run([python, __file__, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def report(runs: dict[str, list[Timings]]) -> None:
    peers = [name for name in runs if not name.startswith("tensorwire")]
    print(f"{'ms (ratio to best peer)':24}" + "".join(f"{title:>16}" for title in PROGRAMS))
    medians = {
        name: {title: statistics.median(run[title][0] for run in rounds) for title in PROGRAMS}
        for name, rounds in runs.items()
    }
    for name, row in medians.items():
        cells = []
        for title, ms in row.items():
            got, expected = runs[name][0][title][1], runs[(peers or [name])[0]][0][title][1]
            if not math.isclose(got, expected, rel_tol=1e-3):
                sys.exit(f"{title}: {name} gives {got}, but {peers[0]} gives {expected}")
            best = min((medians[peer][title] for peer in peers), default=None)
            cells.append(f"{ms:.3g}" + (f" ({ms / best:.2f})" if best else ""))
        print(f"{name:24}" + "".join(f"{cell:>16}" for cell in cells))
    if not peers:
        print(
            "No peers found. Install jax or tensorflow somewhere, and pass --peers ITS/bin/python."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    parser.add_argument("--list", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.list or options.engine:
        print(json.dumps(engines.installed() if options.list else time_engine(options.engine)))
        return
    pythons = dict.fromkeys(engines.installed(), sys.executable)
    for name in json.loads(child(options.peers, "--list")):
        pythons.setdefault(name, options.peers)
    runs: dict[str, list[Timings]] = {name: [] for name in pythons}
    for number in range(1, options.rounds + 1):
        for name, python in pythons.items():
            print(f"round {number} of {options.rounds}: {name}", file=sys.stderr)
            runs[name].append(json.loads(child(python, "--engine", name)))
    report(runs)


if __name__ == "__main__":
    main()
