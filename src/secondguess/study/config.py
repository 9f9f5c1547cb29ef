"""The schema of a study file: data sets, splits, methods, seeds, experiments and figures.

Stages import this module, so it counts in their fingerprints. Validation that needs a method's or
a source's own code is in `study.loading`, where an edit reruns no job.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from secondguess.core.backbones import BACKBONE_KEY, BACKBONE_METHODS
from secondguess.core.registry import SOURCES, is_plugin_path
from secondguess.core.settings import BaseSettings
from secondguess.datasets.splits import Split
from secondguess.report.figures import DEFAULT_FIGURES
from secondguess.study.overrides import has_setting

FILE_SOURCES = ("table", "recordings")
"""The built-in sources that read the `files` of a data set."""
RECORDING_KEYS = {"channels", "simulator", "instants", "harmonics"}
"""Any of these keys makes `recordings` the default source of a data set."""


class Fit(NamedTuple):
    """The key of one fit job, which trains all seeds and folds. Names are as in the study file."""

    dataset: str
    split: str
    method: str


class Entry(BaseSettings):
    """A data set or a method in a study file. Keys other than its fields are its `settings`."""

    model_config = ConfigDict(extra="allow")

    @property
    def settings(self) -> dict[str, Any]:
        """The unvalidated keys for the `Settings` class of the entry's source or method."""
        return self.model_extra or {}


class DatasetEntry(Entry):
    """One item of a study's `datasets`."""

    source: str
    """A built-in source, an installed one, or your own FILE.py. By default `recordings` if there
    are `channels`, `table` if there are `files`, or else the entry's name."""
    files: list[Path] = Field(default_factory=list)
    """Tables, relative to the directory in which the workflow runs."""
    simulator: str | None = None
    """Replaces `files` with simulated recordings: `airfoil` or `rotor`."""
    methods: list[str] | None = Field(default=None, min_length=1)
    """Which of the study's methods to run. By default, all."""
    training: dict[str, Any] = Field(default_factory=dict)
    """Settings that override those of each of its methods."""
    splits: Annotated[dict[str, Split], Field(min_length=1)] = {"5-fold": Split(folds=5)}
    """Each split's name and definition."""

    @property
    def is_user_data(self) -> bool:
        """Whether the data come from the user's files or from a source that is not built in."""
        return bool(self.files) or self.source not in SOURCES.list_names()


class Range(BaseSettings):
    """An interval from which tuning draws a setting, bounds included."""

    low: float
    """The lower bound."""
    high: float
    """The upper bound."""
    log: bool = False
    """Draw uniformly on a logarithmic scale."""
    integer: bool = False
    """Draw integers."""

    def get_bounds(self) -> tuple[float, float]:
        """Return `low` and `high`, as `int` if the range is of integers."""
        return (int(self.low), int(self.high)) if self.integer else (self.low, self.high)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"`low` must be less than `high`, got {self.low:g} and {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"`log` needs a positive `low`, got {self.low:g}")
        if self.get_bounds() != (self.low, self.high):
            raise ValueError(f"`integer` needs whole bounds, got {self.low:g} and {self.high:g}")
        return self


def _parse_candidates(raw_value: Any) -> Any:
    """Select the member of the union, because pydantic would report an error for each."""
    for key, value in raw_value.items() if isinstance(raw_value, dict) else []:
        if isinstance(value, list | dict) and key not in Range.model_fields:
            raise ValueError(f"to search the item {key!r} of a mapping, write `SETTING.{key}`")
    if isinstance(raw_value, dict | Range):
        return Range.parse(raw_value)
    if not (isinstance(raw_value, list) and raw_value):
        raise ValueError(f"expected a list of choices or {{low: …, high: …}}, got {raw_value!r}")
    if any(choice in raw_value[:index] for index, choice in enumerate(raw_value)):
        raise ValueError(f"lists a value twice: {raw_value}")
    return raw_value


Candidates = Annotated[list[Any] | Range, BeforeValidator(_parse_candidates)]
"""The values that tuning may give one setting."""


class Tuning(BaseSettings):
    """The budget of every method that has a `search`."""

    trials: PositiveInt = 16
    """The maximum number of trials of each method. A larger grid is sampled."""
    folds: Annotated[int, Field(ge=2)] = 3
    """The number of inner folds of the training conditions, on which each trial is scored."""


class MethodEntry(Entry):
    """One item of a study's `methods`."""

    method: str
    """A built-in method, an installed one, or your own FILE.py. By default, the entry's name."""
    search: dict[str, Candidates] = Field(default_factory=dict)
    """The settings to tune, each with a list of choices or a range."""


class Study(BaseSettings):
    """The content of a study file, with its short forms expanded."""

    title: str
    """The report's heading. By default, the study's name."""
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [0, 1, 2, 3, 4]
    """A list of seeds, or the number of seeds."""
    datasets: Annotated[dict[str, DatasetEntry], Field(min_length=1)]
    """Each data set's name and keys, or a list of sources."""
    methods: Annotated[dict[str, MethodEntry], Field(min_length=1)]
    """Each method's name and settings, or a list of methods."""
    tuning: Tuning = Field(default_factory=Tuning)
    """The number of `trials` and of inner `folds`, for all methods that have a `search`."""
    experiments: list[str] = Field(default_factory=list)
    """Analyses of the trained models, whose claims and tables open the report."""
    figures: dict[str, list[str] | None] = dict.fromkeys(DEFAULT_FIGURES)
    """A list of figures, in order; or each figure's name with the data sets to draw it for."""
    metrics: list[str] = ["pair_nll", "nll", "crps", "interval_score_90", "rmse", "coverage_90"]
    """The metrics that each get a table of methods by cases, as LaTeX and CSV."""
    scheduler: str = ""
    """The address of a dask.distributed cluster on which to score, such as tcp://host:8786."""

    def get_methods(self, dataset: str) -> list[str]:
        """Return the names of the methods that run on `dataset`, in the order of `methods`."""
        selected = self.datasets[dataset].methods or self.methods
        return [method for method in self.methods if method in selected]

    def get_settings(self, dataset: str, method: str) -> dict[str, Any]:
        """Return the settings of `method`, overridden by the `training` key of `dataset`."""
        return self.methods[method].settings | self.datasets[dataset].training

    def get_backbone(self, dataset: str, method: str) -> str | None:
        """Return the FILE.py:name that `method` trains on `dataset`, which loading requires."""
        if self.methods[method].method not in BACKBONE_METHODS:
            return None
        return self.get_settings(dataset, method).get(BACKBONE_KEY)

    def get_search_space(self, dataset: str, method: str) -> dict[str, Candidates]:
        """Return the `search` of `method`, without the settings that `training` fixes."""
        training = self.datasets[dataset].training
        return {
            key: candidates
            for key, candidates in self.methods[method].search.items()
            if not has_setting(training, key)
        }

    def list_fits(self) -> list[Fit]:
        """Return every fit, ordered by data set, then by split, then by method."""
        return [
            Fit(dataset, split, method)
            for dataset, entry in self.datasets.items()
            for split in entry.splits
            for method in self.get_methods(dataset)
        ]

    @field_validator("figures", mode="before")
    @classmethod
    def _expand_figure_list(cls, raw_value: Any) -> Any:
        return dict.fromkeys(map(str, raw_value)) if isinstance(raw_value, list) else raw_value

    @field_validator("seeds", mode="before")
    @classmethod
    def _expand_seed_count(cls, raw_value: Any) -> Any:
        return list(range(raw_value)) if isinstance(raw_value, int) else raw_value

    @field_validator("seeds", "experiments", "metrics")
    @classmethod
    def _reject_duplicates(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            raise ValueError(f"lists a value twice: {values}")
        return values

    @field_validator("datasets", mode="before")
    @classmethod
    def _expand_datasets(cls, raw_value: Any) -> Any:
        return _expand_entries(raw_value, "source", _infer_source)

    @field_validator("methods", mode="before")
    @classmethod
    def _expand_methods(cls, raw_value: Any) -> Any:
        return _expand_entries(raw_value, "method", lambda name, entry: name)


def _infer_source(name: str, entry: dict[str, Any]) -> str:
    if entry.keys() & RECORDING_KEYS:
        return "recordings"
    return "table" if "files" in entry and not is_plugin_path(name) else name


def _expand_entries(
    raw_value: Any, key: str, infer_default: Callable[[str, dict[str, Any]], str]
) -> Any:
    """Expand bare names and lists of names to entries, and give `key` its default in each.

    Malformed values pass through unchanged, for pydantic to report.
    """
    if isinstance(raw_value, list) and all(isinstance(name, str) for name in raw_value):
        raw_value = dict.fromkeys(raw_value)
    if not isinstance(raw_value, dict):
        return raw_value
    entries: dict[str, Any] = {
        name: {} if entry is None else entry for name, entry in raw_value.items()
    }
    return {
        name: {key: infer_default(name, entry)} | entry if isinstance(entry, dict) else entry
        for name, entry in entries.items()
    }
