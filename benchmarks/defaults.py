"""Select each method's defaults by a grid search, on simulated tasks that no study uses.

A setting's score is its `pair_nll` on new conditions, averaged over tasks and seeds.

    python benchmarks/defaults.py [METHOD…]
"""

import itertools
import sys

import numpy as np
import pandas as pd
import torch
from tasks import TASKS, simulate_task

from secondguess import score
from secondguess.model.fitting import fit_models, parse_method_settings

SEEDS = range(4)
SEARCH_TASKS = dict(itertools.islice(TASKS.items(), 5))
TEST_CONDITION_COUNT, TEST_SEED = 2000, 100
NETWORK_GRID = {
    "activation": ["relu", "silu"],
    "learning_rate": [0.01, 0.03],
    "weight_decay": [0.01, 0.1, 0.5],
}
GRIDS = {
    "pair": NETWORK_GRID | {"dropout": [0, 0.01, 0.05]},
    "ensemble": NETWORK_GRID | {"dropout": [0, 0.01, 0.05]},
    "dropout": NETWORK_GRID | {"dropout": [0.003, 0.01, 0.05]},
    "laplace": NETWORK_GRID | {"weight_decay": [0.01, 0.1]},
    "evidential": {"penalty": [0, 0.001, 0.01], "learning_rate": [0.01, 0.03]},
    "random_priors": {"prior_scale": [0.1, 0.3, 1, 3]},
    "swag": {"collection_rate": [0.001, 0.003, 0.01, 0.03], "weight_decay": [0.01, 0.1]},
    "vbll": {"prior_scale": [1, 100], "kl_weight": [1, 4, 16]},
    "deup": {"use_inputs": [False, True]},
    "ngboost": {"depth": [2, 3, 4, 6]},
}


def score_settings(method, settings):
    """Return `settings`, with their `pair_nll` on each of `SEARCH_TASKS` and the mean of those."""
    scores = {}
    for name, task in SEARCH_TASKS.items():
        training = [(simulate_task(task, task.condition_count, seed), seed) for seed in SEEDS]
        test = simulate_task(task, TEST_CONDITION_COUNT, TEST_SEED)
        models = fit_models(training, method, parse_method_settings(method, settings))
        scores[name] = np.mean([score(model.predict(test), test).pair_nll for model in models])
    return settings | scores | {"mean": np.mean(list(scores.values()))}


def main():
    torch.set_num_threads(1)
    for method in sys.argv[1:] or GRIDS:
        grid = GRIDS[method]
        candidates = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        table = pd.DataFrame([score_settings(method, settings) for settings in candidates])
        ranking = table.sort_values("mean").round(3).to_string(index=False)
        print(method, ranking, sep="\n", flush=True)


if __name__ == "__main__":
    main()
