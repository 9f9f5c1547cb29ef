"""Time each step from Python and from the command line, on simulated tables of growing size.

python benchmarks/interfaces.py [ROWS…]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from secondguess import load, read_table, score, suggest

INPUTS = ["a", "b", "c", "rig"]
DEFAULT_ROW_COUNTS = [10**3, 10**5, 10**6]


def write_table(path, row_count):
    """Write a CSV table in which every condition is measured twice."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (row_count // 2, 3)).round(6), columns=INPUTS[:3])
    table["rig"] = rng.choice(["north", "south"], len(table))
    table = pd.concat([table, table])
    table["y"] = np.sin(3 * table["a"]) * table["b"] + rng.normal(0, 0.1, len(table))
    table.to_csv(path, index=False)


def time_call(function, *arguments, **keywords):
    """Return the result of the call, and its duration in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start_time


def measure_command(*arguments):
    """Run a secondguess command, and return its duration in seconds and its peak memory in MB."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "secondguess", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def benchmark_commands(table_path):
    """Measure each command on the table, and leave the fitted model beside it."""
    model_path, results = table_path.with_suffix(""), {}
    study_directory = Path(f"{model_path}-study")
    data = [table_path, "--inputs", *INPUTS, "--targets", "y"]
    results["CLI fit"], results["fit MB"] = measure_command("fit", *data, "--out", model_path)
    results["CLI suggest"], _ = measure_command("suggest", model_path, table_path)
    predict = ["predict", model_path, table_path]
    results["CLI predict"], results["predict MB"] = measure_command(*predict)
    results["CLI --input-sd"], _ = measure_command(*predict, "--input-sd", "a=0.05")
    study = ["--methods", "ensemble", "pair", "--seeds", "1", "--cores", "1", "--simulated"]
    results["compare"], results["compare MB"] = measure_command(
        "compare", *data, *study, "--out", study_directory
    )
    render = ["--directory", study_directory, "--forcerun", "render"]
    results["report"], _ = measure_command("run", study_directory / "study.yaml", *render)
    results["page MB"] = (study_directory / "reports/study/index.html").stat().st_size / 1e6
    return results


def benchmark_functions(table_path):
    """Time each Python function on the table, with the model that `benchmark_commands` fitted."""
    seconds = {}
    observations, seconds["read_table"] = time_call(
        read_table, table_path, inputs=INPUTS, targets=["y"]
    )
    model = load(table_path.with_suffix(""))
    seconds["fit"] = model.record["training_seconds"]
    _, seconds["suggest"] = time_call(suggest, model, observations)
    predictions, seconds["predict"] = time_call(model.predict, observations)
    _, seconds["score"] = time_call(score, predictions, observations)
    return seconds


def main():
    with tempfile.TemporaryDirectory() as directory:
        row_counts = map(int, sys.argv[1:] or DEFAULT_ROW_COUNTS)
        table_paths = {count: Path(directory, f"{count}.csv") for count in row_counts}
        for row_count, path in table_paths.items():
            write_table(path, row_count)
        # Commands run first, because a child process's peak memory starts from its parent's.
        results = [
            pd.DataFrame({count: benchmark(path) for count, path in table_paths.items()})
            for benchmark in (benchmark_commands, benchmark_functions)
        ]
    print(pd.concat(results).round(2).to_string())


if __name__ == "__main__":
    main()
