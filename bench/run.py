"""Times the benchmarks on tensorwire, through HTTP, and on whichever peers are installed."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import engines
from chart import Medians, draw
from programs import PROGRAMS

CHART = Path(__file__).parents[1] / "docs" / "speed.svg"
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


def medians_of(runs: dict[str, list[Timings]]) -> Medians:
    """Also checks that the engines agree."""
    *_, (reference, [expected, *_]) = runs.items()
    for name, [first, *_] in runs.items():
        for title, (_, scalar) in first.items():
            if not math.isclose(scalar, expected[title][1], rel_tol=1e-3):
                sys.exit(f"{title}: {name} gives {scalar}, but {reference} {expected[title][1]}")
    return {
        name: {title: statistics.median(run[title][0] for run in rounds) for title in PROGRAMS}
        for name, rounds in runs.items()
    }


def report(medians: Medians) -> None:
    peers = [row for name, row in medians.items() if not name.startswith("tensorwire")]
    print(f"{'ms (ratio to best peer)':24}" + "".join(f"{title:>16}" for title in PROGRAMS))
    for name, row in medians.items():
        cells = []
        for title, ms in row.items():
            best = min((peer[title] for peer in peers), default=None)
            cells.append(f"{ms:.3g}" + (f" ({ms / best:.2f})" if best else ""))
        print(f"{name:24}" + "".join(f"{cell:>16}" for cell in cells))
    if not peers:
        print("No peers found. Install jax, tensorflow or torch, and pass --peers ITS/bin/python.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", action="append", default=[], help="a Python that has peers; repeatable"
    )
    parser.add_argument(
        "--chart", type=Path, default=CHART, help="the SVG file to draw, if there are peers"
    )
    parser.add_argument("--device", help="a GPU, on which the only peer is PyTorch; draws no chart")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    parser.add_argument("--list", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.list or options.engine:
        print(json.dumps(engines.installed() if options.list else time_engine(options.engine)))
        return
    if options.device:
        os.environ["TENSORWIRE_DEVICE"] = options.device
    pythons = dict.fromkeys(engines.installed(), sys.executable)
    for python in options.peers:
        for name in json.loads(child(python, "--list")):
            pythons.setdefault(name, python)
    runs: dict[str, list[Timings]] = {name: [] for name in pythons}
    for number in range(1, options.rounds + 1):
        for name, python in pythons.items():
            print(f"round {number} of {options.rounds}: {name}", file=sys.stderr)
            runs[name].append(json.loads(child(python, "--engine", name)))
    medians = medians_of(runs)
    report(medians)
    if not engines.on_gpu() and not all(name.startswith("tensorwire") for name in medians):
        options.chart.write_text(draw(medians), encoding="utf-8")
        print(f"Drew {options.chart}")


if __name__ == "__main__":
    main()
