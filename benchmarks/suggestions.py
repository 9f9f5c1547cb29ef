"""Replay experiments, selecting each batch by `suggest` or at random, and compare the errors.

python benchmarks/suggestions.py [--method NAME] [--seeds N] [TASK…]

A task is a pool of conditions with three measurements each, and a test set that no selection or fit
sees. Both strategies start from the same conditions, measured twice. The tasks of `tasks.py` are
for development, and `REPORTED_TASKS` for the docs. barrel is read from data/raw or the mirror.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from scipy import stats

from secondguess import fit, score, suggest
from secondguess.core.observations import select_conditions
from secondguess.core.registry import DEFAULT_METHOD
from secondguess.datasets.base import load_source
from secondguess.datasets.manifest import list_manifest_entries
from secondguess.datasets.tables.encoding import decode_inputs

REPORTED_TASKS = ["barrel", "toy", "shock"]
REPEAT_COUNT = 3
POOL_SIZE, TEST_SIZE, INITIAL_SIZE = 450, 2000, 10  # conditions
BATCH_SIZE, HALF_BUDGET, FULL_BUDGET = 20, 120, 240  # measurements


def load_task(task, seed):
    """Return the observations of the pool, and those of the test set."""
    if task == "barrel":
        mirror = Path(os.environ.get("SECONDGUESS_MIRROR", "data/raw"))
        files = [mirror / entry.file for entry in list_manifest_entries(task)]
        observations = load_source(task).load(files, None)
    elif task in REPORTED_TASKS:
        source = load_source(task)
        settings = source.settings_type(
            conditions=POOL_SIZE + TEST_SIZE, repeats=REPEAT_COUNT, seed=seed
        )
        observations = source.load([], settings)
    else:
        definition = tasks.TASKS[task]._replace(repeat_count=REPEAT_COUNT)
        observations = tasks.simulate_task(definition, POOL_SIZE + TEST_SIZE, seed)
    rng = np.random.default_rng([seed, 1])
    is_in_pool = rng.permutation(observations.sizes["condition"]) < POOL_SIZE
    return select_conditions(observations, is_in_pool), select_conditions(observations, ~is_in_pool)


def replay_experiment(task, method, seed):
    """Return the squared error of the mean, by strategy and number of measurements."""
    pool, test = load_task(task, seed)
    rng, condition_indices = np.random.default_rng([seed, 2]), pool["condition_of"].to_series()
    shuffled = condition_indices.sample(frac=1, random_state=rng)
    repeat_indices = shuffled.groupby(shuffled).cumcount().sort_index().to_numpy()
    candidates = decode_inputs(pool)

    def fit_measurements(counts):
        """Train on the first `counts[i]` repeats of each condition i."""
        training = pool.isel(measurement=repeat_indices < counts[condition_indices])
        return fit(select_conditions(training, counts > 0), method=method, seed=seed)

    def compute_error(model):
        scores = score(model.predict(test), test)
        return scores["true_error" if "true_mean" in test else "mean_error"].item()

    initial_counts, errors = 2 * (rng.permutation(POOL_SIZE) < INITIAL_SIZE), {}
    # Sampling conditions without replacement is the stronger random baseline.
    unmeasured_indices = rng.permutation(np.flatnonzero(initial_counts == 0))
    for budget in (HALF_BUDGET, FULL_BUDGET):
        is_selected = np.isin(
            np.arange(POOL_SIZE), unmeasured_indices[: budget - initial_counts.sum()]
        )
        errors["random", budget] = compute_error(fit_measurements(initial_counts + is_selected))

    counts, model = initial_counts.copy(), fit_measurements(initial_counts)
    while counts.sum() < FULL_BUDGET:
        counts[suggest(model, candidates[counts < REPEAT_COUNT], BATCH_SIZE).index] += 1
        model = fit_measurements(counts)
        errors["suggest", int(counts.sum())] = compute_error(model)
    return errors


def format_ratio(numerator, denominator):
    """Format the ratio's geometric mean over seeds, with its paired 95% interval."""
    log_ratios = np.log(numerator / denominator)
    low, high = np.exp(stats.ttest_1samp(log_ratios, 0).confidence_interval())
    return f"{np.exp(log_ratios.mean()):.2f} ({low:.2f} to {high:.2f})"


def summarise_errors(errors):
    """Compare the strategies, from `errors` with a row for each seed."""
    suggested, random = errors["suggest"], errors["random"]
    curve = np.exp(np.log(suggested).mean())
    budgets = curve.index[curve <= np.exp(np.log(random[FULL_BUDGET]).mean())]
    half, full = HALF_BUDGET, FULL_BUDGET
    return {
        f"suggest ÷ random at {half}": format_ratio(suggested[half], random[half]),
        f"suggest ÷ random at {full}": format_ratio(suggested[full], random[full]),
        f"suggest at {half} ÷ random at {full}": format_ratio(suggested[half], random[full]),
        "measurements to reach random's final error": budgets.min() if len(budgets) else "more",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=REPORTED_TASKS)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    for task in arguments.tasks:
        errors = pd.DataFrame(
            [replay_experiment(task, arguments.method, seed) for seed in range(arguments.seeds)]
        )
        errors.columns = pd.MultiIndex.from_tuples(errors.columns)
        lines = [f"{label}: {value}" for label, value in summarise_errors(errors).items()]
        print(task, *lines, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
