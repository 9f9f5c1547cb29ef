"""The table of the scores of all targets together."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from secondguess.core.summaries import compute_mean_and_sd
from secondguess.metrics.joint import JOINT_DIFFERENCE_VARIABLES, JOINT_METRICS
from secondguess.report.formatting import compute_exponent, format_significant, typeset_minus_signs
from secondguess.report.results import DatasetResults, Results

DIFFERENCE_SUFFIXES = ("change", "change_low", "change_high")


def list_joint_cases(results: Results) -> Iterator[tuple[DatasetResults, str, xr.Dataset]]:
    """Yield each data set and split on which a method has covariances, with its metrics."""
    for dataset in results.displayed_datasets if "energy_score" in results.metrics else []:
        targets = [target.name for target in dataset.targets]
        for split in dataset.split_descriptions:
            metrics = results.metrics.sel(dataset=dataset.name, split=split)
            if metrics["aleatoric_correlation"].notnull().any():
                metrics = metrics.sel(target=targets, other_target=targets)
                yield dataset, split, metrics.sel(method_name=dataset.methods)


def list_joint_methods(metrics: xr.Dataset) -> list[str]:
    """Return the methods that have correlations in the `metrics` of one data set and split."""
    has_correlations = metrics["aleatoric_correlation"].notnull().any(["target", "other_target"])
    return list(metrics.indexes["method_name"][has_correlations.values])


def build_joint_table(results: Results) -> pd.DataFrame:
    """Return each method's `JOINT_METRICS`, and each joint method's change from its `rival`."""
    rows = []
    for dataset, split, metrics in list_joint_cases(results):
        rivals = _select_rivals(results, dataset, split, metrics)
        for method in dataset.methods:
            runs = metrics.sel(method_name=method)
            row: dict[str, Any] = {"dataset": dataset.label, "split": split, "method": method}
            for name in JOINT_METRICS:
                row |= compute_mean_and_sd(name, runs[name].values)
            row["rival"] = rival = rivals.get(method, "")
            for name in JOINT_METRICS if rival else []:
                differences = runs.sel(rival=rival, joint_metric=name)
                pairs = zip(DIFFERENCE_SUFFIXES, JOINT_DIFFERENCE_VARIABLES, strict=True)
                row |= {f"{name}_{suffix}": differences[key].item() for suffix, key in pairs}
            rows.append(row)
    return pd.DataFrame(rows)


def select_score_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `table` before `rival`: the labels and the scores."""
    return table.loc[:, :"rival"].drop(columns="rival")


def select_changes(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that have a rival, with the changes in place of the scores."""
    return table[table["rival"] != ""].drop(columns=select_score_columns(table).columns[3:])


def summarise_changes(changes: pd.DataFrame) -> pd.DataFrame:
    """Return the displayed columns of `changes`, with each change and its interval as text."""
    summary = changes.loc[:, :"rival"].reset_index(drop=True)
    for name in JOINT_METRICS:
        columns = (changes[f"{name}_{suffix}"] for suffix in DIFFERENCE_SUFFIXES)
        summary[name] = list(map(_format_change, *columns))
    return summary


def _format_change(change: float, low: float, high: float) -> str:
    """Return `change` and its interval, with the decimals of two digits of the interval's width."""
    if not 0 < high - low < math.inf:
        return format_significant(change)
    decimal_count = max(1 - compute_exponent(high - low), 0)
    values = (f"{value:z.{decimal_count}f}" for value in (change, low, high))
    return typeset_minus_signs("{} ({} to {})".format(*values))


def _select_rivals(
    results: Results, dataset: DatasetResults, split: str, metrics: xr.Dataset
) -> dict[str, str]:
    """Return, for each joint method, the separate fit with which to compare it.

    That is an entry of the same method if there is one, and otherwise the lowest energy score,
    preferably among the methods that also have a pair NLL.
    """
    joint_methods = list_joint_methods(metrics)
    scores = metrics["energy_score"].mean("seed", skipna=False).to_series().dropna()
    separate_methods = [name for name in scores.sort_values().index if name not in joint_methods]
    modules = {
        name: results.get_fit_record(dataset.name, split, name)["method"]
        for name in dataset.methods
    }
    lacks_pair_nll = metrics["joint_pair_nll"].isnull().any("seed").to_series().to_dict()
    separate_methods.sort(key=lambda name: lacks_pair_nll[name])
    return {
        method: min(separate_methods, key=lambda name: modules[name] != modules[method], default="")
        for method in joint_methods
    }
