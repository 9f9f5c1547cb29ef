"""Outlier screening of observations: mark suspect measurements, drop them, and report them."""

import numpy as np
import xarray as xr

from secondguess.core.arrays import Mask
from secondguess.core.observations import get_schema
from secondguess.core.outliers.detection import detect_outliers
from secondguess.core.repeats import Repeats
from secondguess.core.scaling import standardise_inputs
from secondguess.core.source_rows import format_source_rows

MAX_LISTED_ROWS = 20
MESSAGES = {
    "is_excluded": "are probably gross errors, and crossfit and gp do not train on them",
    "is_isolated": "differ grossly from neighbouring conditions in scatter or level, and "
    "crossfit and gp use them for their own condition only",
}


def mark_suspects(observations: xr.Dataset) -> xr.Dataset:
    """Return `observations` with the (measurement, target) masks `is_excluded` and `is_isolated`.

    Each target is screened separately. `detection.Outliers` defines the two masks.
    """
    y, inputs = observations["y"].values, get_schema(observations).inputs
    is_excluded, is_isolated = np.zeros((2, *y.shape), bool)
    for target_index in np.flatnonzero(~np.isnan(y).all(axis=0)):
        # Group the measurements' indices instead of their values, to map the masks back.
        indices = np.where(np.isnan(y[:, target_index]), np.nan, np.arange(len(y)))
        grouped, condition_indices = Repeats.from_measurements(
            indices, observations["condition_of"].values
        )
        cells = grouped.values.astype(int), target_index
        features = standardise_inputs(observations["x"].values[condition_indices], inputs)
        outliers = detect_outliers(features, Repeats(y[cells], grouped.condition))
        is_excluded[cells] = outliers.is_excluded
        is_isolated[cells] = outliers.is_isolated[grouped.condition]
    dims = observations["y"].dims
    return observations.assign(is_excluded=(dims, is_excluded), is_isolated=(dims, is_isolated))


def drop_suspects(marked: xr.Dataset) -> xr.Dataset:
    """Return `marked` with NaN for each measurement that `mark_suspects` flagged, if it has run."""
    if "is_excluded" not in marked:
        return marked
    return marked.assign(y=marked["y"].where(~(marked["is_excluded"] | marked["is_isolated"])))


def format_suspects(marked: xr.Dataset) -> list[str]:
    """Return one message for each target and each mask of `marked` that flags any measurement."""
    return [
        f"{target}: these measurements {message}: {_format_rows(marked, target, is_suspect)}."
        for target in marked.indexes["target"]
        for name, message in MESSAGES.items()
        if name in marked and (is_suspect := marked[name].sel(target=target).values).any()
    ]


def _format_rows(observations: xr.Dataset, target: str, is_suspect: Mask) -> str:
    indices = np.flatnonzero(is_suspect)[:MAX_LISTED_ROWS]
    locations = format_source_rows(observations, indices)
    values = observations["y"].sel(target=target).values[indices]
    items = [f"{location} ({value:.6g})" for location, value in zip(locations, values, strict=True)]
    if omitted_count := is_suspect.sum() - len(indices):
        items.append(f"and {omitted_count:,} more")
    return "; ".join(items)
