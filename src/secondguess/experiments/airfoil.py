"""The paper's wind tunnel experiment: Table 1 and Figure 5."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from secondguess.experiments import _paper as paper
from secondguess.experiments._base import ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import ABOVE_ONE, Claim

PUBLISHED_VALUES = [(0.99, 0.00), (0.83, 0.04), -15.8, (0.09, 0.02), (1.17, 0.98), 1140]
ANGLES = np.linspace(-20, 20, 161)  # degrees
NOTE = "The published row is from the paper's measurements; its scale of cov is unstated."


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return Table 1, its claims and Figure 5's profiles, from `airfoil` in `artifacts`."""
    observations = artifacts.get_observations("airfoil")
    points, measurements = paper.build_profile_line(observations, "alpha", ANGLES, speed=14.2)
    profiles = artifacts.predict_profiles("airfoil", "edge", paper.COMPARED_METHODS, points)
    profiles = profiles.merge(measurements).assign_attrs(measurements.attrs)

    scores = paper.evaluate_hold_outs(artifacts, "airfoil")
    claims = [*paper.build_hold_out_claims(scores, "Table 1"), *_build_angle_claims(profiles)]
    rows = [
        paper.build_published_row("wind tunnel", "speed = 4.7", PUBLISHED_VALUES),
        *paper.summarise_split(scores, "edge"),
    ]
    return ExperimentResult(
        claims={artifacts.get_label("airfoil"): claims},
        tables={"table_1": paper.build_hold_out_table(rows, "Table 1: airfoil", NOTE)},
        figure_data={"profiles": profiles},
    )


def _build_angle_claims(profiles: xr.Dataset) -> Iterator[Claim]:
    training_angles = profiles["measured_at"].values
    is_in_range = (training_angles.min() <= ANGLES) & (training_angles.max() >= ANGLES)
    outside, inside = (
        profiles["epistemic"].isel(condition=mask).mean("condition", skipna=False)
        for mask in (~is_in_range, is_in_range)
    )
    for method, estimator in paper.ESTIMATOR_LABELS.items():
        yield Claim(
            "Figure 5",
            f"The covariance ({estimator}) grows past the trained angles.",
            "mean |cov| beyond them, up to 20°, ÷ within",
            (outside / inside).sel(method_name=method).mean("target", skipna=False),
            ABOVE_ONE,
        )
