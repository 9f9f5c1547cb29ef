"""Time the tests for drift and offsets, and count their false positives, on simulated data.

python benchmarks/drift.py
"""

import time

import numpy as np
import xarray as xr

from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema
from secondguess.datasets.repeats.drift import annotate_drift

SCHEMA = Schema(inputs=(Column(name="x"),), targets=(Column(name="y"),))
DAY_COUNT = 20


def simulate_sweeps(row_count: int, offset: float, rng: np.random.Generator) -> xr.Dataset:
    """Simulate two sweeps with unequal, heavy-tailed noise, and `offset` on the last day."""
    run = np.arange(row_count)
    condition, day = run % (row_count // 2), run * DAY_COUNT // row_count
    y = np.geomspace(0.1, 2, row_count // 2)[condition] * rng.standard_t(3, row_count)
    y += offset * (day == DAY_COUNT - 1)
    return build_observations(SCHEMA, np.unique(condition)[:, None], y[:, None], condition).assign(
        order=("measurement", run.astype(float)),
        batch=("measurement", day, {"names": [str(index) for index in range(DAY_COUNT)]}),
    )


def is_flagged(observations: xr.Dataset) -> bool:
    """Return whether the tests find drift or offsets in `observations`."""
    return bool(annotate_drift(observations, "run", "day").attrs["dependent_targets"])


def main() -> None:
    """Print the run times, and then the false positive counts."""
    rng = np.random.default_rng(0)
    for row_count in (10**4, 10**5, 10**6):
        for offset in (0, 10):
            observations, start = simulate_sweeps(row_count, offset, rng), time.process_time()
            is_detected, seconds = is_flagged(observations), time.process_time() - start
            print(f"{row_count:,} rows, offset {offset}: flagged {is_detected}, {seconds:.2f} s")
    for row_count, trial_count in [(200, 2000), (10_000, 1000), (200_000, 200)]:
        count = sum(is_flagged(simulate_sweeps(row_count, 0, rng)) for _ in range(trial_count))
        print(f"{row_count:,} rows: {count} false positives in {trial_count:,} tables")


if __name__ == "__main__":
    main()
