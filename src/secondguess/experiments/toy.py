"""The paper's toy data set: Figures 3 and 4, and every variant of the pair model."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Mask
from secondguess.experiments._base import ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import ABOVE_ONE, Claim
from secondguess.experiments._paper import COMPARED_METHODS, ESTIMATOR_LABELS

X = np.linspace(-9, 9, 361)
TRAINING_MASK = np.abs(X) <= 6
NOISE_PEAK_MASK = np.abs(X) <= 0.5
REGION_MASKS = {"within": TRAINING_MASK, "beyond": ~TRAINING_MASK}
DATASETS_BY_NOISE = ["toy_quiet", "toy", "toy_loud"]
UNAFFECTED_RANGE = (1 / 1.5, 1.5)


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the profiles and claims of Figures 3 and 4, from the toy data sets in `artifacts`."""
    points = pd.DataFrame({"x": X})
    methods = artifacts.study.get_methods("toy")
    variants = artifacts.predict_profiles("toy", "beyond", methods, points).squeeze("target")
    gammas = [
        artifacts.get_observations(name).attrs["settings"]["noise"] for name in DATASETS_BY_NOISE
    ]
    by_noise = xr.concat(
        [
            artifacts.predict_profiles(name, "beyond", COMPARED_METHODS, points)
            for name in DATASETS_BY_NOISE
        ],
        xr.Variable("gamma", gammas),
    ).squeeze("target")
    claims = [*_build_variant_claims(variants), *_build_noise_level_claims(by_noise)]

    train = artifacts.load_trials("toy", "beyond", "pair")[0].train.isel(input=0, target=0)
    variants = variants.assign(
        true_mean=("condition", X * np.sin(X)),
        measured=("measurement", train["y"].values),
        measured_at=("measurement", train["x"].values[train["condition_of"]]),
    )
    return ExperimentResult(
        claims={artifacts.get_label("toy"): claims},
        figure_data={"variants": variants, "by_noise": by_noise},
    )


def _average_region(profiles: xr.Dataset, method: str, mask: Mask) -> xr.Dataset:
    """Return the mean `epistemic` and `variance` of `method` over the points of `X` in `mask`."""
    variances = profiles[["epistemic", "variance"]].sel(method_name=method)
    return variances.isel(condition=mask).mean("condition", skipna=False)


def _build_variant_claims(variants: xr.Dataset) -> Iterator[Claim]:
    # The paper does not give its learning rate, on which this claim depends.
    estimator_labels = ESTIMATOR_LABELS | {"pair_slow": "centred, at a lower learning rate"}
    for method, estimator in estimator_labels.items():
        outside = _average_region(variants, method, ~TRAINING_MASK)
        inside = _average_region(variants, method, TRAINING_MASK)
        yield Claim(
            "Figure 3",
            f"The covariance ({estimator}) rises out of distribution.",
            "mean |cov| at 6 < |x| ≤ 9 ÷ within",
            outside["epistemic"] / inside["epistemic"],
            ABOVE_ONE,
        )
    triplets = _average_region(variants, "pair", NOISE_PEAK_MASK)
    couples = _average_region(variants, "pair_couples", NOISE_PEAK_MASK)
    measure = "|cov| ÷ variance at |x| ≤ 0.5"
    yield Claim(
        "Figure 3",
        "Trained on triplets, the covariance ignores the noise's peak.",
        measure,
        triplets["epistemic"] / triplets["variance"],
        (-np.inf, 0.2),
    )
    yield Claim(
        "Figure 3",
        "Trained on couples, it has the same peak.",
        measure,
        couples["epistemic"] / couples["variance"],
    )


def _build_noise_level_claims(profiles: xr.Dataset) -> Iterator[Claim]:
    low_gamma, *_, high_gamma = profiles.indexes["gamma"]
    for (method, estimator), (region, mask) in product(
        ESTIMATOR_LABELS.items(), REGION_MASKS.items()
    ):
        covariance = _average_region(profiles, method, mask)["epistemic"]
        yield Claim(
            "Figure 4",
            f"The noise level does not affect the covariance ({estimator}), {region} the data.",
            f"mean |cov| at γ = {high_gamma:g} ÷ at γ = {low_gamma:g}",
            covariance.sel(gamma=high_gamma) / covariance.sel(gamma=low_gamma),
            UNAFFECTED_RANGE,
        )
