"""The optical loss and output noise of passive ReLU networks, by depth and width."""

from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.stores import convert_to_dataset
from secondguess.experiments._base import ExperimentResult, StudyArtifacts, Trial
from secondguess.experiments._claims import Claim
from secondguess.propagation.passive import Passive

DATASET = "turbulence"
DETECTOR_SD = 1e-4  # where an input of one σ has unit power
CONDITION_COUNT = 500
SAMPLE_COUNT = 20


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return a row for each ReLU network and seed on `DATASET` in `artifacts`, and two claims."""
    study, label = artifacts.study, artifacts.get_label(DATASET)
    runs = pd.DataFrame(
        _evaluate_trial(trial, seed)
        for method in study.get_methods(DATASET)
        if study.get_settings(DATASET, method).get("activation") == "relu"
        for seed, trial in zip(
            study.seeds, artifacts.load_trials(DATASET, "random", method), strict=True
        )
    )
    ratios = (runs["propagated"] / runs["sampled"]).groupby(runs["seed"])
    claims = [
        Claim.from_requirement(
            "A passive network's propagated noise is the sampled one.",
            f"{extreme} ratio of σ",
            ratios.agg(extreme),
            (0.9, 1.1),
        )
        for extreme in ("min", "max")
    ]
    networks = convert_to_dataset(runs, data=label).assign_attrs(noise=DETECTOR_SD)
    return ExperimentResult(claims={label: claims}, figure_data={"networks": networks})


def _evaluate_trial(trial: Trial, seed: int) -> dict[str, Any]:
    """Return the network's size, loss (dB), and noise and errors in standardised target units."""
    model, rng = trial.model, np.random.default_rng(seed)
    network, scaling = model.build_mean_network(0), model.scalings[0]
    assert network
    indices = rng.permutation(trial.test.sizes["condition"])[:CONDITION_COUNT]
    x = scaling.compute_features(trial.test["x"].values[indices], model.schema.inputs).T
    y = scaling.standardise_target(trial.test["y"].values[indices, 0])
    passive = Passive.of(network)
    samples = np.array([passive.sample_output(x, DETECTOR_SD, rng) for _ in range(SAMPLE_COUNT)])
    return {
        "seed": seed,
        "depth": len(network.hidden_layers),
        "width": network.hidden_layers[0].bias.size,
        "loss_db": passive.loss_db,
        "propagated": np.sqrt(passive.propagate_noise(x, DETECTOR_SD).variance.mean()),
        "sampled": np.sqrt(samples.var(axis=0, ddof=1).mean()),
        "rmse": np.sqrt(np.mean((network(x) - y) ** 2)),
        "noisy_rmse": np.sqrt(np.mean((samples - y) ** 2)),
    }
