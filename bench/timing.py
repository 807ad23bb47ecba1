"""Times one step of a benchmark."""

import statistics
import time
from collections.abc import Callable

# For each case: the median milliseconds of a step, and a number that the engines must agree on.
Timings = dict[str, tuple[float, float]]

LEAST_STEPS = 5


def median_ms(step: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < LEAST_STEPS or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
