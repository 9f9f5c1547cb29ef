"""Report whether `hmc` converges at its defaults on each development task that it accepts.

python benchmarks/convergence.py [SEED…]
"""

import sys
import time

from tasks import TASKS, simulate_task

from secondguess import score
from secondguess.methods import hmc
from secondguess.model.fitting import fit_models

TEST_CONDITION_COUNT = 500


def describe_fit(task, seed, settings):
    """Return the CPU time, the diagnostics and the accuracy of one fit to `task`."""
    training = simulate_task(task, task.condition_count, seed)
    start_time = time.process_time()
    (model,) = fit_models([(training, seed)], "hmc", settings)
    seconds = time.process_time() - start_time
    test = simulate_task(task, TEST_CONDITION_COUNT, 1000 + seed)
    diagnosis = model.diagnoses()["y"]
    figures = diagnosis.figures | {
        "cpu_seconds": seconds,
        "true_coverage_90": score(model.predict(test), test)["true_coverage_90"].item(),
    }
    status = "NOT converged" if diagnosis.warning else "converged"
    return ", ".join([status, *(f"{name} {value:.4g}" for name, value in figures.items())])


if __name__ == "__main__":
    settings = hmc.Settings()
    for seed in map(int, sys.argv[1:] or [1]):
        for name, task in TASKS.items():
            if task.condition_count <= settings.most_conditions:
                print(f"{name}, seed {seed}: {describe_fit(task, seed, settings)}", flush=True)
