"""How close each output head comes to the true density, on the data sets of the source `shaped`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.summaries import UNIT_RATIO_RANGE, compute_mean_and_sd
from secondguess.datasets.sources import shaped
from secondguess.experiments._base import CaptionedTable, ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import Claim
from secondguess.model.intervals import distribution

HEADS = ["gaussian", "student", "mixture", "hermite"]
SPLIT = "random"
CURVE_X, CURVE_Y = 0.25, np.linspace(-1.3, 2.3, 300)
METRICS = ["nll", "crps", "below_90", "above_90", "epistemic_ratio"]
TABLE_COLUMNS = ["nll", "excess", "closed", *METRICS[1:]]
CAPTION = (
    "The excess is the NLL minus the true density's on the same measurements. The gap closed is "
    "the fraction of the Gaussian head's excess that a head removes; it is given where the noise "
    "is not Gaussian. The tails are the fractions of measurements below and above the 90% "
    "interval. The leaderboard's pair NLL uses only the mean and the variances, so shapes are "
    "compared here. A lower NLL than the Hermite head's: {better_heads}."
)


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return each head's scores on all data sets in `artifacts`, and its simulated densities."""
    scores, claims, curves = {}, {}, {}
    for dataset, entry in artifacts.study.datasets.items():
        label, first_split = artifacts.get_label(dataset), next(iter(entry.splits))
        scores[label] = artifacts.get_metrics(dataset, first_split)[METRICS].isel(target=0)
        if entry.source == "shaped":
            settings = shaped.Settings.parse(entry.settings)
            scores[label] = _add_excess_nll(scores[label], artifacts, dataset, settings)
            claims[label] = list(_build_claims(scores[label], settings))
            curves[label] = _compute_curves(artifacts, dataset, settings)
    all_curves = xr.concat(list(curves.values()), xr.Variable("dataset", list(curves)))
    return ExperimentResult(
        claims=claims,
        tables={"heads": _build_table(scores)},
        figure_data={"curves": all_curves.assign_attrs(at=CURVE_X)},
    )


def _add_excess_nll(
    scores: xr.Dataset, artifacts: StudyArtifacts, dataset: str, settings: shaped.Settings
) -> xr.Dataset:
    """Return `scores` with the variables `excess` and `closed`, which `CAPTION` defines."""
    test = artifacts.load_trials(dataset, SPLIT, "gaussian")[0].test  # the same for all seeds
    x, y = test["x"].values[test["condition_of"].values, 0], test["y"].values[:, 0]
    excess = scores["nll"] + np.log(shaped.compute_true_density(x, y, settings)).mean()
    closed_fraction = 1 - excess / excess.sel(method_name="gaussian")
    return scores.assign(excess=excess, closed=closed_fraction.where(settings.shape != "gaussian"))


def _build_table(scores_by_label: dict[str, xr.Dataset]) -> CaptionedTable:
    rows, better_heads = [], []
    for label, scores in scores_by_label.items():
        rows += [_summarise_head(label, scores, head) for head in scores.indexes["method_name"]]
        nll = scores["nll"].mean("seed", skipna=False).to_series()
        if (margin := nll["hermite"] - nll.min()) > 0:
            better_heads.append(f"{nll.idxmin()} on {label}, by {margin:.3f}")
    caption = CAPTION.format(better_heads="; ".join(better_heads) or "none")
    return CaptionedTable(pd.DataFrame(rows), "Each head's scores", caption)


def _summarise_head(label: str, scores: xr.Dataset, head: str) -> dict[str, Any]:
    row: dict[str, Any] = {"dataset": label, "method": head}
    for column in TABLE_COLUMNS:
        if column in scores:
            row |= compute_mean_and_sd(column, scores[column].sel(method_name=head).values)
    return row


def _build_claims(scores: xr.Dataset, settings: shaped.Settings) -> Iterator[Claim]:
    hermite = scores.sel(method_name="hermite")
    if settings.shape in ("skewed", "bimodal"):
        yield Claim.from_requirement(
            "The Hermite head closes most of the gap to the true density.",
            "fraction of the Gaussian head's excess NLL",
            hermite["closed"],
            (0.8, np.inf),
        )
        for side in ("below", "above"):
            yield Claim.from_requirement(
                "Each tail of its 90% interval is about right.",
                f"fraction {side} it",
                hermite[f"{side}_90"],
                (0.03, 0.07),
            )
    if settings.shape == "gaussian":
        yield Claim.from_requirement(
            "It loses little on Gaussian noise.",
            "NLL minus the Gaussian head's",
            hermite["nll"] - scores["nll"].sel(method_name="gaussian"),
            (-np.inf, 0.02),
        )
    if settings.effect:
        yield Claim.from_requirement(
            "It still finds the hidden input.",
            "predicted ÷ true epistemic variance",
            hermite["epistemic_ratio"],
            UNIT_RATIO_RANGE,
        )


def _compute_curves(
    artifacts: StudyArtifacts, dataset: str, settings: shaped.Settings
) -> xr.Dataset:
    """Return the `predicted` and `true` densities of `CURVE_Y` at `CURVE_X`."""
    point = pd.DataFrame({"x": [CURVE_X]})
    predicted_densities = [
        [
            distribution(trial.model.predict(point).squeeze()).density(CURVE_Y)
            for trial in artifacts.load_trials(dataset, SPLIT, head)
        ]
        for head in HEADS
    ]
    return xr.Dataset(
        {
            "predicted": (("method_name", "seed", "y"), predicted_densities),
            "true": ("y", shaped.compute_true_density(np.array(CURVE_X), CURVE_Y, settings)),
        },
        {"method_name": HEADS, "seed": artifacts.study.seeds, "y": CURVE_Y},
    )
