"""How the predicted variances change when a recording's repeats are neighbouring samples."""

import xarray as xr

from secondguess.datasets.tables.encoding import decode_inputs
from secondguess.experiments._base import ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import ABOVE_ONE, Claim
from secondguess.experiments._paper import PAIR_AND_BASELINES

DATASETS = {"spaced": "airfoil_spaced", "neighbouring": "airfoil_close"}


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the variances and claims that compare the two `DATASETS` in `artifacts`."""
    by_dataset = [_compute_relative_variances(artifacts, name) for name in DATASETS.values()]
    variances = xr.concat(by_dataset, xr.Variable("draws", list(DATASETS)))
    pair = variances.sel(method_name="pair")
    ratios = pair.sel(draws="neighbouring") / pair.sel(draws="spaced")
    claims = [
        Claim(
            "Definition 2.3",
            "Repeats must be independent: correlated ones hide aleatoric variance.",
            "aleatoric variance from spaced ÷ from neighbouring instants",
            1 / ratios["aleatoric"],
            ABOVE_ONE,
        ),
        Claim(
            "Definition 2.3",
            "Correlated repeats make that variance appear epistemic.",
            "mean |cov| from neighbouring ÷ from spaced instants",
            ratios["epistemic"],
            ABOVE_ONE,
        ),
    ]
    return ExperimentResult(
        claims={artifacts.get_label("airfoil_close"): claims}, figure_data={"shares": variances}
    )


def _compute_relative_variances(artifacts: StudyArtifacts, dataset: str) -> xr.Dataset:
    """Return both predicted variances over that of the whole recordings, by method and seed."""
    observations = artifacts.get_observations(dataset)
    points = decode_inputs(observations)
    profiles = artifacts.predict_profiles(dataset, "random", PAIR_AND_BASELINES, points)
    variances = profiles[["aleatoric", "epistemic"]].mean("condition", skipna=False)
    signal_variance = observations["signal_variance"].mean("recording")
    return (variances / signal_variance).mean("target", skipna=False)
