"""The interface of an experiment module: what it receives, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, Self

import pandas as pd
import xarray as xr

from secondguess.core.errors import UserError, check_name
from secondguess.core.observations import format_dataset_label, get_schema, select_conditions
from secondguess.core.registry import EXPERIMENTS, check_required_names
from secondguess.core.stores import convert_to_dataset, open_store
from secondguess.core.variables import describe_column
from secondguess.experiments._claims import Claim, tabulate_claims
from secondguess.model.model import Model, load
from secondguess.study.config import Fit, Study
from secondguess.study.paths import get_model_path


@dataclass(frozen=True)
class Trial:
    """One seed's model, with its training and test observations."""

    model: Model
    train: xr.Dataset
    test: xr.Dataset


@dataclass(frozen=True)
class StudyArtifacts:
    """A study's observations, metrics and trained models, which are read on demand.

    Attributes:
        study: The study's configuration.
        metrics_path: The store of its metrics.
        observation_paths: The store of each data set, by name.
        model_directories: The directory of each fit's models.
        output_directory: Where the results go. An experiment may keep further stores there.
    """

    study: Study
    metrics_path: Path
    observation_paths: Mapping[str, Path]
    model_directories: Mapping[Fit, Path]
    output_directory: Path

    @cached_property
    def _observations(self) -> dict[str, xr.Dataset]:
        return {name: open_store(path).load() for name, path in self.observation_paths.items()}

    @cached_property
    def _metrics(self) -> xr.Dataset:
        return open_store(self.metrics_path).load()

    def get_observations(self, dataset: str) -> xr.Dataset:
        """Return the observations of `dataset`; raise `UserError` if the study lacks it."""
        check_name("data set", dataset, self._observations)
        return self._observations[dataset]

    def get_label(self, dataset: str) -> str:
        """Return the display name of `dataset`, which says whether it is simulated."""
        return format_dataset_label(dataset, self.get_observations(dataset))

    def get_metrics(self, dataset: str, split: str) -> xr.Dataset:
        """Return the metrics of `dataset` under `split`, by method, seed and target."""
        selection = {
            "dataset": dataset,
            "split": split,
            "method_name": self.study.get_methods(dataset),
            "target": self.get_observations(dataset)["target"].values,
        }
        return self._metrics.sel(selection, drop=True)

    def load_trials(self, dataset: str, split: str, method: str) -> list[Trial]:
        """Return each seed's model of `method`, for the first fold of `split` of `dataset`.

        Raises:
            UserError: If the study has no such fit, or the fit failed or was skipped.
        """
        observations, splits = self.get_observations(dataset), self.study.datasets[dataset].splits
        check_name(f"split of {dataset}", split, splits)
        check_name(f"method of {dataset}", method, self.study.get_methods(dataset))
        directory = self.model_directories[Fit(dataset, split, method)]
        module = self.study.methods[method].method
        backbone = self.study.get_backbone(dataset, method)
        trials = []
        for seed in self.study.seeds:
            model_path = get_model_path(directory, seed, fold=0)
            if not model_path.exists():
                raise UserError(
                    f"needs {method} on {dataset}, which failed or was skipped; see its log"
                )
            fold = splits[split].split_observations(observations, seed)[0]
            train, test = (select_conditions(observations, conditions) for conditions in fold)
            trials.append(Trial(load(model_path, module, backbone=backbone), train, test))
        return trials

    def predict_profiles(
        self, dataset: str, split: str, methods: Sequence[str], points: pd.DataFrame
    ) -> xr.Dataset:
        """Return the predictions at `points` of the models of `methods` on `split` of `dataset`.

        The dimensions are method, seed, condition and target. The coordinate `along` holds the
        first column of `points`.
        """
        by_method = []
        for method in methods:
            trials = self.load_trials(dataset, split, method)
            by_method.append(xr.concat([trial.model.predict(points) for trial in trials], "seed"))
        profiles = xr.concat(by_method, xr.Variable("method_name", list(methods)), data_vars="all")
        schema = get_schema(self.get_observations(dataset))
        swept_input = schema.inputs[schema.get_input_index(points.columns[0])]
        along = "condition", points.iloc[:, 0], describe_column(swept_input)._asdict()
        return profiles.assign_coords(seed=self.study.seeds, along=along)


class CaptionedTable(NamedTuple):
    """A table for the report. Its columns need entries in `report.headings`."""

    table: pd.DataFrame
    title: str
    caption: str


@dataclass(frozen=True)
class ExperimentResult:
    """The output of an experiment.

    Attributes:
        claims: Rows for the report's claims table, by the label of their data set.
        tables: Tables that the report shows and writes to `tables/<name>.csv`, by name.
        figure_data: Datasets that figures read from `Results`, by name.
    """

    claims: Mapping[str, Sequence[Claim]] = field(default_factory=dict)
    tables: Mapping[str, CaptionedTable] = field(default_factory=dict)
    figure_data: Mapping[str, xr.Dataset] = field(default_factory=dict)

    def to_datasets(self) -> dict[str, xr.Dataset]:
        """Return the datasets to store for the report, by store name."""
        datasets = dict(self.figure_data)
        for name, (table, title, caption) in self.tables.items():
            datasets[name] = convert_to_dataset(table, title=title, caption=caption)
        if self.claims:
            datasets["claims"] = convert_to_dataset(tabulate_claims(self.claims))
        return datasets


@dataclass(frozen=True)
class Experiment:
    """An experiment, as a module of this package defines it.

    Attributes:
        name: The module's name, by which study files select the experiment.
        run: The module's `run_experiment(artifacts)`, which is required.
    """

    name: str
    run: Callable[[StudyArtifacts], ExperimentResult]

    @classmethod
    def from_module(cls, module: ModuleType) -> Self:
        """Return the experiment that `module` defines.

        Raises:
            UserError: If `module` does not define `run_experiment`.
        """
        name = module.__name__.rpartition(".")[2]
        check_required_names(module, ["run_experiment"], name, "an experiment")
        return cls(name, module.run_experiment)


def load_experiment(name: str) -> Experiment:
    """Import and return the experiment called `name`; raise `UserError` if there is none."""
    return Experiment.from_module(EXPERIMENTS.load_module(name))
