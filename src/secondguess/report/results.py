"""The inputs of a report: a study's loaded stores, indexed by data set and by case."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd
import xarray as xr

from secondguess.core.errors import UserError, check_name
from secondguess.core.observations import format_dataset_label, get_repeats, get_schema
from secondguess.core.repeats import Repeats
from secondguess.core.schema import Column
from secondguess.metrics.decomposition import (
    Decomposition,
    estimate_decomposition,
    has_shared_offset,
)
from secondguess.metrics.dependence import list_independence_violations
from secondguess.metrics.ranking import list_rankable_methods
from secondguess.report.formatting import format_list

RUN_DIMS = ["dataset", "split", "method_name", "seed", "target"]
RUN_COLUMNS = ["dataset", "split", "method", "seed", "target"]  # their names in tables


@dataclass(frozen=True)
class DatasetResults:
    """One data set of a study, and the results that belong to it alone.

    Attributes:
        name: The data set's key in the study.
        observations: Its measurements.
        methods: The methods that the study runs on it.
        split_descriptions: By split name, the split's definition as text.
        sweeps: By split name, the predictions along one line through the input space.
            Empty if the input is an array.
        region_splits: The names of the splits that score only a held-out region.
        forecast: The expected effect of further measurements. Only a user's data set has one.
        training: By split name and method, the fit's loss curves and trials, if it has any.
    """

    name: str
    observations: xr.Dataset
    methods: list[str]
    split_descriptions: dict[str, str]
    sweeps: dict[str, xr.Dataset]
    region_splits: list[str] = field(default_factory=list)
    forecast: xr.Dataset | None = None
    training: dict[tuple[str, str], xr.Dataset] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return format_dataset_label(self.name, self.observations)

    @property
    def targets(self) -> tuple[Column, ...]:
        return get_schema(self.observations).targets

    @cached_property
    def dependence_notices(self) -> dict[str, str]:
        """By target name, the evidence that its repeats are dependent; empty if there is none."""
        return {target.name: self._describe_dependence(target.name) for target in self.targets}

    def _describe_dependence(self, target: str) -> str:
        attrs = self.observations.attrs
        if target in attrs.get("dependent_targets", []):  # detected along `order` or `batch`
            return str(attrs["drift"][self.observations.indexes["target"].get_loc(target)])
        y, _ = get_repeats(self.observations, target)
        if not (violations := list_independence_violations(y)):
            return ""
        return (
            "The repeats are not independent, so the decomposition is only a guide: "
            f"{format_list(violations)}."
        )


@dataclass(frozen=True)
class Case:
    """One comparison of the methods: a target of a data set, under one split."""

    dataset: DatasetResults
    split: str
    target: Column
    metrics: xr.Dataset
    """By method and seed."""

    @property
    def label(self) -> str:
        target_names = [self.target.name] if len(self.dataset.targets) > 1 else []
        return ", ".join([self.dataset.label, *target_names, self.split])

    @property
    def split_description(self) -> str:
        return self.dataset.split_descriptions[self.split]

    @property
    def measurements(self) -> Repeats:
        """All measurements of the target, held out or not."""
        y, _ = get_repeats(self.dataset.observations, self.target.name)
        return y

    @property
    def dependence_notice(self) -> str:
        """The evidence that the target's repeats are dependent; empty if there is none."""
        return self.dataset.dependence_notices[self.target.name]

    @property
    def has_shared_offset(self) -> bool:
        return has_shared_offset(self.metrics)

    @cached_property
    def decomposition(self) -> Decomposition | None:
        return estimate_decomposition(self.metrics, self.measurements)

    @cached_property
    def rankable_methods(self) -> list[str]:
        """The methods that run in this case, and predict what its ranking score needs."""
        return list_rankable_methods(self.metrics)

    def get_runs(self, method: str) -> xr.Dataset:
        """Return the metrics of `method`, by seed."""
        return self.metrics.sel(method_name=method)

    def select_methods(self, methods: list[str]) -> Self:
        """Return this case with the metrics of `methods` only, in their order."""
        return replace(self, metrics=self.metrics.sel(method_name=methods))


@dataclass(frozen=True)
class Results:
    """Everything that a report is made from.

    Attributes:
        title: The study's title.
        metrics: The study's metrics, by `RUN_DIMS`.
        datasets: Its data sets.
        experiment_results: The experiments' stores, by experiment name and then by store name.
        dataset_filter: The names of the data sets to display, or None for all.
    """

    title: str
    metrics: xr.Dataset
    datasets: list[DatasetResults]
    experiment_results: dict[str, dict[str, xr.Dataset]] = field(default_factory=dict)
    dataset_filter: list[str] | None = None

    @property
    def methods(self) -> list[str]:
        return list(self.metrics.indexes["method_name"])

    @property
    def ranked_methods(self) -> list[str]:
        """The methods that are rankable in every displayed case, and so have an overall rank."""
        return [
            method
            for method in self.methods
            if all(method in case.rankable_methods for case in self.cases)
        ]

    @property
    def displayed_datasets(self) -> list[DatasetResults]:
        names = self.dataset_filter
        return [dataset for dataset in self.datasets if not names or dataset.name in names]

    @property
    def data_origin(self) -> str:
        """`simulated`, `partly simulated` or `measured`."""
        is_simulated = self.metrics["simulated"]
        if is_simulated.all():
            return "simulated"
        return "partly simulated" if is_simulated.any() else "measured"

    @cached_property
    def cases(self) -> list[Case]:
        """The cases of the displayed data sets."""
        return [case for dataset in self.displayed_datasets for case in self.list_cases(dataset)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per run, failed and skipped ones included, with one column per metric."""
        scalars = self.metrics.drop_dims(set(self.metrics.dims) - set(RUN_DIMS))
        table = scalars.to_dataframe(RUN_DIMS).rename_axis(RUN_COLUMNS)
        return table[table["status"] != ""].reset_index()

    @property
    def has_tested_repeats(self) -> bool:
        """Whether any run was scored on a condition with repeats."""
        return bool(self.runs["repeat_variance"].notna().any())

    def get_dataset(self, name: str) -> DatasetResults:
        """Return the data set `name`, whether displayed or not; raise `UserError` if unknown."""
        datasets_by_name = {dataset.name: dataset for dataset in self.datasets}
        check_name("data set", name, datasets_by_name)
        return datasets_by_name[name]

    def get_experiment_result(self, experiment: str, name: str) -> xr.Dataset:
        """Return the store `name` of `experiment`; raise `UserError` if the study omits that."""
        if experiment not in self.experiment_results:
            raise UserError(f"needs {experiment!r} among the study's `experiments`")
        return self.experiment_results[experiment][name]

    def get_fit_record(self, dataset: str, split: str, method: str) -> dict[str, Any]:
        """Return the attributes of one fit: its `method`, `settings`, `split` and `diagnoses`."""
        return self._fit_records[dataset, split, method]

    def list_cases(self, dataset: DatasetResults) -> list[Case]:
        """Return the cases of `dataset`, ordered by target and then by split."""
        metrics = self.metrics.sel(dataset=dataset.name, method_name=dataset.methods)
        return [
            Case(dataset, split, target, metrics.sel(split=split, target=target.name))
            for target in dataset.targets
            for split in dataset.split_descriptions
        ]

    def select_cases(self, metric: str) -> list[Case]:
        """Return the displayed cases in which `metric` is defined for at least one run."""
        return [case for case in self.cases if case.metrics[metric].notnull().any()]

    def format_figure_title(self, number: int, title: str) -> str:
        """Return `title`, after the paper's figure `number` if the study has experiments."""
        return f"Figure {number}. {title}" if self.experiment_results else title

    def to_long_table(self) -> pd.DataFrame:
        """Return one row per run and metric, with the columns `RUN_COLUMNS`, `metric` and `value`.

        The training time is omitted, so that equal seeds give equal tables. A metric that is NaN in
        all of a method's runs on a data set does not apply there, and is listed only for unfinished
        runs. Simulated experiments are labelled as such, because their names suggest measured data.
        """
        runs = self.runs.drop(
            columns=["simulated", "training_seconds", "detail", "repeat_variance"]
        )
        runs = runs.set_index([*RUN_COLUMNS, "status"])
        table = runs.rename_axis(columns="metric").stack().rename("value").reset_index()
        value_counts = table.groupby(["dataset", "method", "metric"])["value"].transform("count")
        labels = {
            dataset.name: dataset.label
            for dataset in self.datasets
            if "true_mean" not in dataset.observations
        }
        table["dataset"] = table["dataset"].replace(labels)
        return table[(value_counts > 0) | (table["status"] != "ok")].drop(columns="status")

    @cached_property
    def _fit_records(self) -> dict[tuple[str, str, str], dict[str, Any]]:
        return {
            (fit["dataset"], fit["split"], fit["method"]): fit["record"]
            for fit in self.metrics.attrs["fits"]
        }
