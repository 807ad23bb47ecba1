"""Times the benchmarks on tensorwire, through HTTP, and on whichever peers are installed."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import decoding
import engines
import operations
import programs
from chart import Medians, draw
from timing import Timings

CHART = Path(__file__).parents[1] / "docs" / "speed.svg"


class Suite(NamedTuple):
    time_engine: Callable[[str], Timings]
    engines: tuple[str, ...]
    # How far the engines' results may differ.
    tolerance: float


SUITES = {
    "programs": Suite(programs.time_engine, engines.NAMES, 1e-3),
    "operations": Suite(operations.time_engine, operations.ENGINES, 1e-2),
    "decoding": Suite(decoding.time_engine, decoding.ENGINES, 2e-2),
}


def child(python: str, *arguments: str) -> str:
    """Each engine gets a process of its own, so that its threads do not disturb the next."""
    done = subprocess.run([python, __file__, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def medians_of(runs: dict[str, list[Timings]], tolerance: float) -> Medians:
    """Also checks that the engines agree."""
    (reference, [expected, *_]), *_ = runs.items()
    for name, [first, *_] in runs.items():
        for title, (_, scalar) in first.items():
            if not math.isclose(scalar, expected[title][1], rel_tol=tolerance):
                sys.exit(f"{title}: {name} gives {scalar}, but {reference} {expected[title][1]}")
    return {
        name: {title: statistics.median(run[title][0] for run in rounds) for title in rounds[0]}
        for name, rounds in runs.items()
    }


def is_peer(name: str) -> bool:
    return not name.startswith("tensorwire")


def report(suite: str, medians: Medians) -> None:
    """A table in Markdown: milliseconds, and in brackets our ratio to the fastest peer."""
    print(f"\n| {suite} | {' | '.join(medians)} |\n{'|---' * (len(medians) + 1)}|")
    for title in next(iter(medians.values())):
        times = {name: row[title] for name, row in medians.items() if title in row}
        best = min((ms for name, ms in times.items() if is_peer(name)), default=None)
        cells = {
            name: f"{float(f'{ms:.3g}'):g}"
            + (f" ({ms / best:.2f})" if best and not is_peer(name) else "")
            for name, ms in times.items()
        }
        print(f"| {title} | {' | '.join(cells.get(name, '') for name in medians)} |", flush=True)


def measure(suite: str, pythons: dict[str, str], rounds: int) -> Medians:
    runs: dict[str, list[Timings]] = {name: [] for name in SUITES[suite].engines if name in pythons}
    for number in range(1, rounds + 1):
        for name, own in runs.items():
            print(f"{suite}, round {number} of {rounds}: {name}", file=sys.stderr)
            own.append(json.loads(child(pythons[name], "--suite", suite, "--engine", name)))
    return medians_of(runs, SUITES[suite].tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", action="append", default=[], help="a Python that has peers; repeatable"
    )
    parser.add_argument(
        "--chart", type=Path, default=CHART, help="the SVG file to draw, if there are peers"
    )
    parser.add_argument("--device", help="a GPU, on which the only peer is PyTorch; draws no chart")
    parser.add_argument(
        "--suite", action="append", choices=SUITES, help="by default, all; repeatable"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    parser.add_argument("--list", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.list or options.engine:
        found = (
            engines.installed()
            if options.list
            else SUITES[options.suite[0]].time_engine(options.engine)
        )
        print(json.dumps(found))
        return
    if options.device:
        os.environ["TENSORWIRE_DEVICE"] = options.device
    pythons = dict.fromkeys(engines.installed(), sys.executable)
    for python in options.peers:
        for name in json.loads(child(python, "--list")):
            pythons.setdefault(name, python)
    if not options.peers:
        print("To compare, install jax, tensorflow or torch, and pass --peers ITS/bin/python.")
    for suite in options.suite or SUITES:
        medians = measure(suite, pythons, options.rounds)
        report(suite, medians)
        if suite == "programs" and not engines.on_gpu() and any(map(is_peer, medians)):
            options.chart.write_text(draw(medians), encoding="utf-8")
            print(f"Drew {options.chart}", file=sys.stderr)


if __name__ == "__main__":
    main()
