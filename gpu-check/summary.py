"""The page that says how each stage went. It is saved as it grows, in case the run is cut short."""

import json
import math
import re
from pathlib import Path

from stages import Result

MOST_FAILURES_SHOWN = 25
# How far a benchmark's result may be from the first engine's, in any dtype.
TOLERANCE = 2e-2

# As Node's and pytest's runners report each test.
PASSED = re.compile(r"^✔ (.*) \([\d.]+ms\)$|PASSED \S+::(.*)", re.MULTILINE)
FAILED = re.compile(r"^✖ (.*) \([\d.]+ms\)$|\] (?:FAILED|ERROR) \S+::(.*)", re.MULTILINE)

# For each case: milliseconds, and a number that the engines should agree on.
Timings = dict[str, tuple[float, float]]


def _tests(pattern: re.Pattern[str], output: str) -> list[str]:
    return sorted({"".join(names).strip() for names in pattern.findall(output)})


def _last_lines(output: str) -> list[str]:
    return [f"    {line[:300]}" for line in output.strip().splitlines()[-6:]]


def _table(suite: str, engines: dict[str, Timings]) -> tuple[list[str], bool]:
    """Gives its lines, and whether the engines agree."""
    lines, agree = (
        ["", f"{suite + ', in ms':28}" + "".join(f"{name:>22}" for name in engines)],
        True,
    )
    for title in dict.fromkeys(title for timings in engines.values() for title in timings):
        found = {name: timings[title] for name, timings in engines.items() if title in timings}
        best = min((ms for name, (ms, _) in found.items() if "torch" in name), default=None)
        cells = {
            name: f"{ms:.3g}" + (f" ({ms / best:.2f} x)" if best and "torch" not in name else "")
            for name, (ms, _) in found.items()
        }
        values = [value for _, value in found.values()]
        same = all(math.isclose(value, values[0], rel_tol=TOLERANCE) for value in values)
        row = f"{title:28}" + "".join(f"{cells.get(name, ''):>22}" for name in engines)
        lines.append(row if same else f"{row}  RESULTS DIFFER: {values}")
        agree &= same
    return lines, agree


class Summary:
    def __init__(self, folder: Path, notes: list[str]) -> None:
        self.path = folder / "summary.txt"
        self.lines = [*notes, ""]
        self.timings: dict[str, dict[str, Timings]] = {}
        self.passed = True

    def add_doctor(self, result: Result) -> None:
        self._add(result, [f"    {line}" for line in result.output.splitlines()])

    def add_tests(self, result: Result) -> None:
        passed, failed = (_tests(pattern, result.output) for pattern in (PASSED, FAILED))
        details = [f"    {len(passed)} tests passed, and {len(failed)} failed"]
        details += [f"    failed: {name}" for name in failed[:MOST_FAILURES_SHOWN]]
        self._add(result, details if passed or failed else details + _last_lines(result.output))

    def add_benchmark(self, suite: str, engine: str, result: Result) -> None:
        if result.status == "passed":
            *_, last = (line for line in result.output.splitlines() if line.startswith('{"'))
            self.timings.setdefault(suite, {})[engine] = json.loads(last)
        self._add(result, [] if result.status == "passed" else _last_lines(result.output))

    def finish(self, *, passed: bool = True) -> bool:
        self.passed &= passed
        text, passed = self._text()
        text += f"\n{'All passed' if passed else 'Not all passed'}. See {self.path.parent}.\n"
        self.path.write_text(text, encoding="utf-8")
        print(f"\n{text}", end="")
        return passed

    def _add(self, result: Result, details: list[str]) -> None:
        self.passed &= result.status == "passed"
        self.lines += [f"{result.name}: {result.status} ({result.seconds:.0f} s)", *details]
        self.path.write_text(self._text()[0], encoding="utf-8")

    def _text(self) -> tuple[str, bool]:
        tables = [_table(suite, engines) for suite, engines in self.timings.items()]
        lines = self.lines + [line for table, _ in tables for line in table]
        return "\n".join(lines) + "\n", self.passed and all(agree for _, agree in tables)
