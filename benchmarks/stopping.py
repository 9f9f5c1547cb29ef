"""Time a default `ensemble` beside JAX running the fixed 2,000 steps, and compare held-out NLLs.

    python benchmarks/stopping.py [OBSERVATIONS.zarr…]

The cases are one simulated sine, and the first target of each store, with a fifth of the groups
held out. The NLL of the fixed schedule is that of `adaptive_epochs=False`, because the JAX peer
does not select its best weights. Times are CPU seconds for one ensemble, including its setup.
"""

import importlib.util
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ensembles import STEP_COUNT, compute_nll
from trainers import simulate_problem

from secondguess.core.loss_curve import LOSS_CURVE
from secondguess.core.observations import get_schema
from secondguess.core.preprocessing import build_problem
from secondguess.core.problem import Problem, assign_folds
from secondguess.core.stores import open_store
from secondguess.methods import ensemble

SEED_COUNT = 3
ADAPTIVE = ensemble.Settings(device="cpu")
FIXED = ensemble.Settings(device="cpu", adaptive_epochs=False)


def time_call(function, *arguments):
    """Return the CPU seconds of the call, and its result."""
    start_time = time.process_time()
    result = function(*arguments)
    return time.process_time() - start_time, result


def measure_seed(problem, seed):
    """Return the times and the held-out NLLs of both schedules on one split of `problem`."""
    is_held_out = assign_folds(problem.group, 5, np.random.default_rng(seed)) == 0
    problem = Problem(problem.x, problem.y, problem.group, seed)
    training, held_out = map(problem.select_conditions, (~is_held_out, is_held_out))
    seconds, (weights,) = time_call(ensemble.fit, [training], ADAPTIVE)
    fixed_seconds, (fixed_weights,) = time_call(ensemble.fit, [training], FIXED)
    return {
        "steps": weights[LOSS_CURVE][-1, 0],
        "NLL − fixed": compute_nll(weights, ADAPTIVE, held_out)
        - compute_nll(fixed_weights, FIXED, held_out),
        "default, s": seconds,
        "fixed, s": fixed_seconds,
    }


def measure_case(problem):
    """Return the averages of `measure_seed`, with JAX's times if it is installed."""
    results = pd.DataFrame([measure_seed(problem, seed) for seed in range(SEED_COUNT)]).mean()
    if importlib.util.find_spec("jax"):
        from jax_peer import build_trainer

        train = build_trainer(problem, FIXED, STEP_COUNT, "map", unroll=1)
        results["JAX first, s"], results["JAX, s"] = time_call(train)[0], time_call(train)[0]
    return results


def main():
    problems = {"sine (simulated)": simulate_problem()}
    for path in map(Path, sys.argv[1:]):
        observations = open_store(path).load()
        target = get_schema(observations).targets[0].name
        problems[path.stem], _ = build_problem(observations, target, 0, None)
    table = pd.DataFrame({name: measure_case(problem) for name, problem in problems.items()}).T
    print(pd.concat([table, table.agg(["mean", "median"])]).round(3).to_string())


if __name__ == "__main__":
    main()
