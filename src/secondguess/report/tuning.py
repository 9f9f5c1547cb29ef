"""The tables of tuned methods: every trial's inner score, and the settings that were chosen."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from secondguess.report.results import DatasetResults, Results

FIT_COLUMNS = ["dataset", "split", "method"]


def iter_tuned_fits(dataset: DatasetResults) -> Iterator[tuple[str, str, xr.Dataset]]:
    """Yield the split, the method and the training store of each tuned fit of `dataset`."""
    for (split, method), store in dataset.training.items():
        if "trial_score" in store:
            yield split, method, store


def build_trial_table(results: Results) -> pd.DataFrame:
    """Return one row for each trial, seed and fold of every tuned fit; it may be empty."""
    tables = [
        _tabulate_trials(store, dataset=dataset.label, split=split, method=method)
        for dataset in results.displayed_datasets
        for split, method, store in iter_tuned_fits(dataset)
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def select_chosen_trials(trial_table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `build_trial_table` with which a model was trained."""
    return trial_table[trial_table["chosen"]].drop(columns=["chosen", "error"])


def summarise_trials(trial_table: pd.DataFrame) -> pd.DataFrame:
    """Return the displayed columns: each trial over all seeds and folds, best first in each fit."""
    summaries = []
    for labels, fit in trial_table.groupby(FIT_COLUMNS, sort=False):
        rows = [
            dict(zip(FIT_COLUMNS, labels, strict=True)) | _summarise_trial(runs)
            for _, runs in fit.groupby("trial")
        ]
        summaries.append(pd.DataFrame(rows).sort_values("inner_score", kind="stable"))
    return pd.concat(summaries, ignore_index=True)


def summarise_chosen_trials(trial_table: pd.DataFrame) -> pd.DataFrame:
    """Return the displayed columns: each fit's most frequent choice, and its number of trials."""
    rows = []
    for labels, fit in trial_table.groupby(FIT_COLUMNS, sort=False):
        by_trial = fit.groupby("trial")
        choice_counts = by_trial["chosen"].sum()
        summary = _summarise_trial(by_trial.get_group(choice_counts.idxmax()))
        row = {
            "trials": by_trial.ngroups,
            "failed_trials": fit.loc[fit["inner_score"].isna(), "trial"].nunique(),
            "modal_settings": summary["settings"] if choice_counts.any() else "",
            "chosen_in": summary["chosen_in"],
        }
        rows.append(dict(zip(FIT_COLUMNS, labels, strict=True)) | row)
    return pd.DataFrame(rows)


def format_setting(value: Any) -> str:
    """Return `value` as it would be written in a study file."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tabulate_trials(store: xr.Dataset, **labels: str) -> pd.DataFrame:
    columns = {
        "settings": store["trial_settings"],
        "inner_score": store["trial_score"],
        "chosen": store["chosen_trial"] == store["trial"],
        "error": store["trial_error"],
    }
    table = xr.Dataset(columns).to_dataframe(["seed", "fold", "trial"]).reset_index()
    return table.assign(**labels)[[*labels, *table]]


def _summarise_trial(runs: pd.DataFrame) -> dict[str, Any]:
    """Summarise one trial's rows. Its score is NaN if it failed for any seed and fold."""
    first_run, failure_count = runs.iloc[0], runs["inner_score"].isna().sum()
    settings = json.loads(first_run["settings"])
    divergence = f"no finite score in {failure_count} of {len(runs)}" if failure_count else ""
    return {
        "trial": first_run["trial"],
        "settings": ", ".join(f"{key}: {format_setting(value)}" for key, value in settings.items()),
        "inner_score": runs["inner_score"].mean(skipna=False),
        "chosen_in": f"{runs['chosen'].sum()} of {len(runs)}",
        "error": first_run["error"] or divergence,
    }
