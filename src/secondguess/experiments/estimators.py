"""The error and cost of each covariance estimator, on the pair models of the toy data set."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from secondguess.core.stores import convert_to_dataset
from secondguess.experiments._base import ExperimentResult, StudyArtifacts
from secondguess.model.model import Model

POINTS = pd.DataFrame({"x": np.linspace(-6, 6, 1024)})
PASS_COUNTS = {
    "quadrature": [2, 4, 8, 16, 32],
    "sampling": [4, 16, 64, 256, 1024],
    "printed": [4, 16, 64, 256, 1024],
}
REFERENCE_NODE_COUNT = 200


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return a row for each seed, estimator and pass count, from `toy` in `artifacts`."""
    trials = artifacts.load_trials("toy", "beyond", "pair")
    table = pd.DataFrame([row for trial in trials for row in _evaluate_estimators(trial.model)])
    errors = convert_to_dataset(table).assign_attrs(reference=REFERENCE_NODE_COUNT)
    return ExperimentResult(figure_data={"errors": errors})


def _evaluate_estimators(model: Model) -> Iterator[dict[str, object]]:
    reference_model = model.with_estimator("quadrature", REFERENCE_NODE_COUNT)
    reference = reference_model.predict(POINTS)["covariance"].values
    for estimator, pass_counts in PASS_COUNTS.items():
        for pass_count in pass_counts:
            variant = model.with_estimator(estimator, pass_count)
            start_time = time.perf_counter()
            covariance = variant.predict(POINTS)["covariance"].values
            seconds = time.perf_counter() - start_time
            yield {
                "estimator": estimator,
                "passes": pass_count,
                "microseconds": 1e6 * seconds / len(POINTS),
                "error": np.sqrt(np.mean((covariance - reference) ** 2)),
                "signal": np.sqrt(np.mean(reference**2)),
            }
