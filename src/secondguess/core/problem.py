"""A method's training problem, the checks that a method can apply to it, and its group splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.backbones import BACKBONE_KEY, BACKBONE_METHODS
from secondguess.core.errors import NotApplicableError
from secondguess.core.repeats import MIN_REPEATS, Repeats
from secondguess.core.settings import BaseSettings
from secondguess.core.target_settings import BoundsSetting, TransformSetting

FOLD_COUNT = 5  # of cross-validation
VALIDATION_SIZE = 2000  # conditions to aim for, if that is less than a fifth of the data
# In units of the target's own variance, and near what float32 can resolve.
MIN_VARIANCE = 1e-12
SHAPE = "shape_"  # begins the names of a prediction's unitless parts
METHODS_BY_RESTRICTED_KEY = {BACKBONE_KEY: BACKBONE_METHODS, "joint": ("pair", "ensemble")}


class MethodSettings(BaseSettings):
    """The settings that every method has. A method's `Settings` subclasses it."""

    recalibrate: float = Field(default=0, ge=0, lt=1)
    """The fraction of training groups to hold out, on which both variances are recalibrated."""
    bounds: BoundsSetting = "none"
    """The target's bounds as `LOWER,UPPER`, `auto` to infer them, or `none`; or these by target."""
    transform: TransformSetting = "none"
    """`log`, `log1p`, `asinh`, `sqrt`, `logit`, `auto` or `none`, of the target; or by target."""
    learn_input_scales: bool = False
    """Use a logarithmic scale for inputs that span decades, where that fits better."""
    batch_offsets: bool = False
    """Whether to model the offsets between batches, if the data have any, and predict a new one."""

    @model_validator(mode="before")
    @classmethod
    def _reject_restricted_keys(cls, raw_settings: Any) -> Any:
        for key, methods in METHODS_BY_RESTRICTED_KEY.items():
            is_set = isinstance(raw_settings, dict) and key in raw_settings
            if is_set and key not in cls.model_fields:
                raise ValueError(f"`{key}` applies only to the methods {', '.join(methods)}")
        return raw_settings


@dataclass(frozen=True, eq=False)
class Problem:
    """The training data of one target, seed and fold, in standardised units."""

    x: Floats
    """The features, of shape (condition, feature), with categories one-hot encoded."""
    y: Repeats
    """The measurements, which have mean 0 and variance 1 overall. With the setting `joint`, they
    are the `JointRepeats` of all targets."""
    group: Indices
    """Each condition's group. A validation split must keep a group's conditions together."""
    seed: int
    input_shape: tuple[int, ...] = ()
    """For an array input, the shape from which each row of `x` was flattened."""

    @property
    def has_enough_repeats(self) -> bool:
        """Whether the repeats suffice to estimate the aleatoric variance."""
        return self.y.has_enough_repeats

    def rng(self) -> np.random.Generator:
        """Return a new generator for a method, independent of those of splits and members."""
        return np.random.default_rng([self.seed, 0, 0, 2])

    def select_conditions(self, mask: Mask) -> "Problem":
        """Return the subproblem of the conditions in `mask`, without standardising it again."""
        is_selected = mask[self.y.condition]
        y, _ = self.y.from_measurements(self.y.values[is_selected], self.y.condition[is_selected])
        return replace(self, x=self.x[mask], y=y, group=self.group[mask])

    def sample_conditions(self, max_count: int, rng: np.random.Generator) -> "Problem":
        """Return the subproblem of at most `max_count` conditions, which `rng` draws."""
        return self.select_conditions(rng.permutation(len(self.x)) < max_count)


def require_max_conditions(limit: int, problems: Sequence[Problem], method: str) -> None:
    """Raise `NotApplicableError`, naming `method`, if a problem has over `limit` conditions."""
    if (condition_count := max(len(problem.x) for problem in problems)) > limit:
        raise NotApplicableError(
            f"{method} takes at most {limit:,} training conditions, "
            f"and there are {condition_count:,}"
        )


def require_variation(problems: Sequence[Problem], method: str) -> None:
    """Raise `NotApplicableError`, naming `method`, if a problem's target is constant."""
    if any(np.ptp(problem.y.values) == 0 for problem in problems):
        raise NotApplicableError(f"{method} cannot fit a target that never varies")


def require_repeats(problems: Sequence[Problem]) -> None:
    """Raise `NotApplicableError` if a problem has too few repeated conditions for a pair model."""
    for problem in problems:
        condition_count, repeated_count = len(problem.x), (problem.y.count > 1).sum()
        if repeated_count < min(MIN_REPEATS, condition_count):
            raise NotApplicableError(
                f"a pair model learns from repeats, and {repeated_count} of {condition_count} "
                f"training conditions have any (it needs {MIN_REPEATS}); repeats are rows whose "
                "inputs and group are equal. The methods `crossfit` and `ensemble` need none"
            )


def sample_groups(group: Indices, fraction: float, rng: np.random.Generator) -> Mask:
    """Return a mask of the conditions in a random `fraction` of the groups.

    `group` holds each condition's group. One group at least is selected, unless that is all.
    """
    labels, group_index = np.unique(group, return_inverse=True)
    sample_size = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
    return rng.permutation(len(labels))[group_index] < sample_size


def assign_folds(group: Indices, fold_count: int, rng: np.random.Generator) -> Indices:
    """Return a random fold below `fold_count` for each condition, constant within its `group`."""
    labels, group_index = np.unique(group, return_inverse=True)
    return (rng.permutation(len(labels)) % fold_count)[group_index]


def draw_fold_masks(group: Indices, fold_count: int, rng: np.random.Generator) -> Mask:
    """Return the (fold, condition) membership of each non-empty fold of `assign_folds`."""
    folds = assign_folds(group, fold_count, rng)
    return np.equal.outer(np.unique(folds), folds)


def split_validation(group: Indices, rng: np.random.Generator) -> Mask:
    """Return a mask of the validation conditions for early stopping, given each one's `group`."""
    if (group == group[0]).all():
        raise NotApplicableError(
            "early stopping needs at least two conditions, in different groups"
        )
    return assign_folds(group, max(FOLD_COUNT, len(group) // VALIDATION_SIZE), rng) == 0
