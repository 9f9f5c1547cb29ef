"""Time the reduction of recordings to repeats, as their number and their length grow.

python benchmarks/recordings.py
"""

import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from secondguess.datasets.sources import recordings

SIZES = [(100, 10**5), (1000, 10**5), (10, 10**7)]  # recordings, samples in each
REDUCTIONS = {"instants": {}, "harmonics": {"fundamental": ["hz"]}}


def write_recordings(directory, recording_count, sample_count):
    """Write recordings of white noise to `directory`, and return the path of their table."""
    table = pd.DataFrame({"hz": np.linspace(100, 500, recording_count)})
    table["file"] = [f"{row_index}.npy" for row_index in table.index]
    rng = np.random.default_rng(0)
    for file_name in table["file"]:
        np.save(directory / file_name, rng.standard_normal(sample_count, np.float32))
    table.to_csv(directory / "conditions.csv", index=False)
    return directory / "conditions.csv"


def measure_reduction(reduction, recording_count, sample_count):
    """Return a row with the seconds and the peak megabytes of loading with `reduction`."""
    keys = {"inputs": ["hz"], "channels": {"y": 0}, "rate": 10_000}
    settings = recordings.Settings.parse(keys | {reduction: REDUCTIONS[reduction]})
    with tempfile.TemporaryDirectory() as directory:
        table_path = write_recordings(Path(directory), recording_count, sample_count)
        start_time = time.perf_counter()
        recordings.load([table_path], settings)
        seconds = time.perf_counter() - start_time
        tracemalloc.start()  # in a second run, because tracing is slow
        recordings.load([table_path], settings)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return {
        "reduction": reduction,
        "recordings": recording_count,
        "samples": sample_count,
        "s": seconds,
        "MB": peak_bytes / 2**20,
    }


if __name__ == "__main__":
    rows = [measure_reduction(reduction, *size) for reduction, size in product(REDUCTIONS, SIZES)]
    print(pd.DataFrame(rows).round(1).to_string(index=False))
