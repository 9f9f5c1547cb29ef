"""Evaluate `crossfit` on the tasks used to choose its constants, with ten data sets per task.

python benchmarks/development.py [TASK…]
"""

import sys

import pandas as pd
import xarray as xr
from tasks import TASKS, simulate_task

from secondguess import score
from secondguess.model.fitting import fit_models, parse_method_settings

SEEDS = range(10)
TEST_CONDITION_COUNT = 1500


def evaluate_calibration(task):
    """Return the calibration of the epistemic variance on `task`, pooled over `SEEDS`."""
    training = [(simulate_task(task, task.condition_count, seed), seed) for seed in SEEDS]
    tests = [simulate_task(task, TEST_CONDITION_COUNT, 1000 + seed) for seed in SEEDS]
    models = fit_models(training, "crossfit", parse_method_settings("crossfit", {}))
    scores = [score(model.predict(test), test) for model, test in zip(models, tests, strict=True)]
    averages = xr.concat(scores, "seed").mean()
    return {
        "predicted ÷ true error": (averages["mean_epistemic"] / averages["true_error"]).item(),
        "90% coverage of the mean": averages["true_coverage_90"].item(),
    }


if __name__ == "__main__":
    results = {name: evaluate_calibration(TASKS[name]) for name in sys.argv[1:] or TASKS}
    print(pd.DataFrame(results).T.round(2).to_string())
