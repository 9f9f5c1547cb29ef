"""Time the rule `score` on many stored predictions of simulated data.

python benchmarks/scoring.py [METHODS SEEDS CONDITIONS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import dask.array as da
import xarray as xr

from secondguess.core.stores import write_store
from secondguess.datasets.sources import toy
from secondguess.study.config import Study


def write_stores(observations_path, prediction_paths, seeds, condition_count):
    """Write simulated observations, and random predictions of them to each prediction path."""
    observations = toy.load([], toy.Settings(conditions=condition_count))
    write_store(observations, observations_path)
    coords = {"seed": seeds, "condition": observations["condition"], "target": ["y"]}
    shape = [len(labels) for labels in coords.values()]
    for index, path in enumerate(prediction_paths):
        rng = da.random.default_rng(index)
        error = xr.DataArray(rng.normal(0, 0.1, shape, chunks=(1, -1, 1)), coords)
        predictions = {
            "mean": error + observations["true_mean"],
            "aleatoric": error**2 + observations["true_noise"],
            "epistemic": xr.full_like(error, 0.01),
        }
        write_store(xr.Dataset(predictions), path)


def measure_score_job(arguments):
    """Run the stage `score` with `arguments`, and return its seconds and peak memory in MB."""
    command = [sys.executable, "-m", "secondguess.pipeline.stages", "score"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        print(json.dumps(arguments, default=str), file=process.stdin)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def run_benchmark(method_count=5, seed_count=40, condition_count=500_000):
    """Print the time and memory that scoring takes for a study of the given size."""
    methods = {f"m{index}": {"method": "gp"} for index in range(method_count)}
    study = Study(title="large", seeds=seed_count, datasets=["toy"], methods=methods)
    with tempfile.TemporaryDirectory() as directory:
        observations_path = Path(directory, "observations.zarr")
        prediction_paths = [Path(directory, f"{method}.zarr") for method in methods]
        # A separate process writes the stores, because a child inherits its parent's peak memory.
        writer = get_context("spawn").Process(
            target=write_stores,
            args=(observations_path, prediction_paths, study.seeds, condition_count),
        )
        writer.start()
        writer.join()
        seconds, megabytes = measure_score_job(
            {
                "observation_paths": [observations_path],
                "prediction_paths": prediction_paths,
                "metrics_path": Path(directory, "metrics.zarr"),
                "study": study.model_dump(mode="json"),
            }
        )
    prediction_count = method_count * seed_count * condition_count
    print(f"{prediction_count:,} predictions: {seconds:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    run_benchmark(*map(int, sys.argv[1:]))
