"""Side-by-side timing, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable


def median_seconds(jobs: dict[str, Callable[[], object]], repeats: int = 7) -> dict[str, float]:
    """Each job's median time after a warm-up. The jobs take turns, so that a busy spell slows them all."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}
