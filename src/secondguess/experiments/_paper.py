"""The protocols that the paper's experiments share: the methods, hold-out tables and profiles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats
from secondguess.core.observations import get_schema
from secondguess.core.summaries import compute_mean_and_sd
from secondguess.core.variables import describe_column
from secondguess.datasets.tables.columns import get_column
from secondguess.datasets.tables.encoding import decode_inputs
from secondguess.experiments._base import CaptionedTable, StudyArtifacts, Trial
from secondguess.experiments._claims import ABOVE_ONE, Claim
from secondguess.metrics.scoring import score_predictions

PAIR_AND_BASELINES = ["pair", "ensemble", "dropout"]
COMPARED_METHODS = ["pair_printed", *PAIR_AND_BASELINES]
ESTIMATOR_LABELS = {"pair_printed": "by Eq. 9", "pair": "centred"}
"""The paper's empirical claims are tested both with its own estimator and with the exact one."""

TABLE_COLUMNS = ["r2_train", "r2_test", "r2_change", "error_train", "error_test", "error_change"]
TABLE_CAPTION = (
    "pair_printed computes the covariance by the paper's Eq. 9, and pair by the centred integral. "
    "R² and the predicted epistemic variance (|cov| for pair) are averaged over the targets. The "
    "epistemic variance is in hundredths of a target's training variance. Changes are from "
    "training to test, in percent."
)


def evaluate_hold_outs(artifacts: StudyArtifacts, dataset: str) -> xr.Dataset:
    """Evaluate `COMPARED_METHODS` on the training and test side of each split of `dataset`.

    Returns:
        `r2` and `error`, by split, method, seed and side. `error` is the mean epistemic variance,
        in percent of the target's training variance. The coordinate `region` describes each
        split's held-out region, and the attribute `label` is the data set's label.
    """
    splits = artifacts.study.datasets[dataset].splits
    values = [
        [
            [_evaluate_trial(trial) for trial in artifacts.load_trials(dataset, split, method)]
            for method in COMPARED_METHODS
        ]
        for split in splits
    ]
    coordinates = {
        "split": list(splits),
        "method_name": COMPARED_METHODS,
        "seed": artifacts.study.seeds,
        "side": ["train", "test"],
        "quantity": ["r2", "error"],
    }
    regions = [split.format_description().removesuffix(" held out") for split in splits.values()]
    scores = xr.DataArray(values, coordinates).assign_coords(region=("split", regions))
    return scores.to_dataset("quantity").assign_attrs(label=artifacts.get_label(dataset))


def _evaluate_trial(trial: Trial) -> list[list[float]]:
    """Return `r2` and `error` for the training observations, then for the test observations."""
    target_variances = np.concatenate([scaling.y_scale**2 for scaling in trial.model.scalings])
    by_side = []
    for observations in (trial.train, trial.test):
        predictions = trial.model.predict(observations)
        r2 = score_predictions(predictions, observations)["r2"].values.mean()
        by_side.append([r2, 100 * (predictions["epistemic"].values / target_variances).mean()])
    return by_side


def summarise_split(scores: xr.Dataset, split: str) -> Iterator[dict[str, Any]]:
    """Yield a table row for each method on `split`, from the `scores` of `evaluate_hold_outs`."""
    for method in COMPARED_METHODS:
        runs = scores.sel(split=split, method_name=method)
        row = {
            "dataset": scores.attrs["label"],
            "region": runs["region"].item(),
            "method": method,
            "published": False,
        }
        for name in ("r2", "error"):
            train, test = runs[name].transpose("side", "seed").values
            row |= compute_mean_and_sd(f"{name}_train", train) | compute_mean_and_sd(
                f"{name}_test", test
            )
            row[f"{name}_change"] = 100 * (test.mean() / train.mean() - 1)
        yield row


def build_published_row(dataset_label: str, region: str, values: Sequence[Any]) -> dict[str, Any]:
    """Return a row of the paper's table, for the held-out `region` of `dataset_label`.

    `values` holds a number or a pair (mean, standard deviation) for each of `TABLE_COLUMNS`.
    """
    row: dict[str, Any] = {
        "dataset": f"{dataset_label} (published)",
        "region": region,
        "method": "pair_printed",
        "published": True,
    }
    for name, value in zip(TABLE_COLUMNS, values, strict=True):
        row |= {name: value} if np.isscalar(value) else {name: value[0], f"{name}_sd": value[1]}
    return row


def build_hold_out_table(rows: Sequence[dict[str, Any]], title: str, note: str) -> CaptionedTable:
    """Return `rows` as a table with `title`, whose caption starts with `note`."""
    return CaptionedTable(pd.DataFrame(rows), title, f"{note} {TABLE_CAPTION}")


def build_hold_out_claims(scores: xr.Dataset, source: str) -> Iterator[Claim]:
    """Yield the claims of the paper's table `source`, from the `scores` of `evaluate_hold_outs`.

    The covariance should rise in each held-out region, and more at the edge than between data.
    """
    all_ratios = scores["error"].sel(side="test") / scores["error"].sel(side="train")
    for method, estimator in ESTIMATOR_LABELS.items():
        ratios = all_ratios.sel(method_name=method)
        for split_ratios in ratios:
            yield Claim(
                source,
                f"The covariance ({estimator}) rises out of distribution.",
                f"mean |cov| at {split_ratios['region'].item()} ÷ in training",
                split_ratios,
                ABOVE_ONE,
            )
        if {"edge", "between"} <= set(ratios.indexes["split"]):
            yield Claim(
                source,
                f"The covariance ({estimator}) rises less between data than at their edge.",
                "its rise at the edge ÷ its rise between",
                ratios.sel(split="edge") / ratios.sel(split="between"),
                ABOVE_ONE,
            )


def build_profile_line(
    observations: xr.Dataset, swept_input: str, steps: Floats, **requested_inputs: float
) -> tuple[pd.DataFrame, xr.Dataset]:
    """Return points along one input, and the measurements that lie on that line.

    Args:
        observations: The data set that the line passes through.
        swept_input: The name of the input that varies.
        steps: Its values.
        **requested_inputs: A value for each other input. In order, each is replaced by the nearest
            value that was measured together with the earlier ones.

    Returns:
        The points, with `swept_input` as their first column; and a dataset of the values
        `measured` at the positions `measured_at`, with the fixed inputs as its attributes.
    """
    conditions = decode_inputs(observations)
    is_on_line, fixed_inputs = np.ones(len(conditions), bool), {}
    for name, requested in requested_inputs.items():
        values = get_column(conditions, name).to_numpy()
        fixed_inputs[name] = float(min(values[is_on_line], key=lambda x: abs(x - requested)))
        is_on_line &= values == fixed_inputs[name]
    condition_indices = observations["condition_of"].values
    mask = is_on_line[condition_indices]
    positions = get_column(conditions, swept_input).values[condition_indices[mask]]
    measurements = observations[["y"]].isel(measurement=mask).rename(y="measured")
    schema = get_schema(observations)
    attrs = describe_column(schema.inputs[schema.get_input_index(swept_input)])._asdict()
    measurements["measured_at"] = "measurement", positions, attrs
    points = pd.DataFrame({swept_input: steps, **fixed_inputs})
    return points, measurements.drop_attrs(deep=False).assign_attrs(fixed_inputs)
