"""Train/test splits of conditions. No group has both training and test conditions in a fold."""

from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError, check_name
from secondguess.core.problem import assign_folds, sample_groups
from secondguess.core.schema import Column, Schema
from secondguess.core.settings import BaseSettings

if TYPE_CHECKING:  # the Snakefile imports this module, and xarray is slow to import
    import xarray as xr

PUBLISHED_TRAIN_FRACTION = 0.9


class Fold(NamedTuple):
    """Two disjoint masks of shape (condition,). A condition may be in neither."""

    train: Mask
    test: Mask


class Split(BaseSettings):
    """Cross-validation, a random fraction, a region of one input, or the published UCI splits."""

    folds: Annotated[int, Field(ge=2)] | None = None
    """Test every condition once, in this many folds, which are reassigned for each seed."""
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Test this fraction of the groups, sampled once for all seeds. With `hold_out` too, the scores
    are those of this fraction outside the region, and the region is compared with it."""
    published: PositiveInt | None = None
    """Use this many of the UCI benchmark's 90/10 splits. The seeds cycle through them."""
    train: PositiveInt | None = None
    """Train on only this many of the available groups, resampled for each seed."""
    hold_out: str | None = None
    """The input whose values define the region to test."""
    equals: float | str | None = None
    """The region's single value or category."""
    at_least: float | None = None
    """The region's lower bound."""
    at_most: float | None = None
    """The region's upper bound."""
    outside: tuple[float, float] | None = None
    """The bounds of the training range; the region is everything beyond them."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        keys = self.model_dump(exclude_none=True).keys() - {"train"}
        region_definitions = [{"equals"}, {"outside"}, keys & {"at_least", "at_most"}]
        is_region = any(
            keys - {"share"} == {"hold_out", *definition}
            for definition in region_definitions
            if definition
        )
        if not is_region and keys not in [{"folds"}, {"published"}, {"share"}]:
            raise ValueError(
                "set `folds`, `share`, `published`, or `hold_out` with `equals`, `outside` or "
                f"`at_least`/`at_most`; got {', '.join(sorted(keys)) or 'none of them'}"
            )
        return self

    def format_description(self) -> str:
        """Return a phrase for the report, such as "speed ≥ 1 held out; training on 30"."""
        if self.folds:
            description = f"{self.folds}-fold cross-validation"
        elif self.published:
            description = f"{self.published} published splits"
        else:
            test_sets = [f"a random {100 * self.share:g}%"] if self.share else []
            test_sets += [self._format_region()] if self.hold_out else []
            description = f"{' and '.join(test_sets)} held out"
        return f"{description}; training on {self.train:,}" if self.train else description

    def split_observations(self, observations: "xr.Dataset", seed: int) -> list[Fold]:
        """Return the folds of the conditions of `observations`; see `compute_folds`."""
        from secondguess.core.observations import get_schema  # imports xarray

        x, group = observations["x"].values, observations["group"].values
        return self.compute_folds(get_schema(observations), x, group, seed)

    def compute_folds(self, schema: Schema, x: Floats, group: Indices, seed: int) -> list[Fold]:
        """Return one fold, or `folds` of them for cross-validation.

        Args:
            schema: The description of the columns of `x`.
            x: The inputs in the user's units, of shape (condition, input).
            group: The group of each condition, of shape (condition,).
            seed: The training seed, which determines the cross-validation folds, the published
                split and the subsample of `train` groups. It does not affect `share`.

        Raises:
            UserError: If the split does not fit the data, or leaves a training or test set empty.
        """
        if self.folds:
            folds = _compute_cross_validation_folds(group, self.folds, seed)
        elif self.published:
            test = _compute_published_test_mask(len(x), seed % self.published)
            folds = [_build_hold_out_fold(test, group)]
        else:
            test = self.compute_region_mask(schema, x)
            if self.share:
                test |= sample_groups(group, self.share, np.random.default_rng([0, 1, 1]))
            folds = [_build_hold_out_fold(test, group)]
        for train, test in folds:
            if not test.any() or not train.any():
                purpose = "train on" if test.any() else "test"
                raise UserError(f"{self.format_description()} leaves nothing to {purpose}")
        return [Fold(self._subsample_groups(train, group, seed), test) for train, test in folds]

    def compute_region_mask(self, schema: Schema, x: Floats) -> Mask:
        """Return which rows of the (condition, input) array `x` lie in the `hold_out` region."""
        if self.hold_out is None:
            return np.zeros(len(x), bool)
        input_index = schema.get_input_index(self.hold_out)
        values, column = x[:, input_index], schema.inputs[input_index]
        if column.categories:
            return _match_category(values, column, self.equals)
        if self.equals is not None:
            return _match_number(values, column, self.equals)
        if self.outside:
            return (values < min(self.outside)) | (values > max(self.outside))
        lower_bound = -np.inf if self.at_least is None else self.at_least
        upper_bound = np.inf if self.at_most is None else self.at_most
        return (lower_bound <= values) & (values <= upper_bound)

    def _subsample_groups(self, train: Mask, group: Indices, seed: int) -> Mask:
        if self.train is None:
            return train
        group_ids = np.random.default_rng([seed, 0, 2]).permutation(np.unique(group[train]))
        if len(group_ids) < self.train:
            raise UserError(
                f"`train` is {self.train:,}, but only {len(group_ids):,} conditions or groups are "
                "available for training"
            )
        return np.isin(group, group_ids[: self.train])

    def _format_region(self) -> str:
        if self.outside:
            return f"{self.hold_out} outside {' to '.join(map(_format_value, self.outside))}"
        constraints = [
            f"{operator} {_format_value(value)}"
            for operator, value in [("=", self.equals), ("≥", self.at_least), ("≤", self.at_most)]
            if value is not None
        ]
        return f"{self.hold_out} {' and '.join(constraints)}"


def _compute_cross_validation_folds(group: Indices, fold_count: int, seed: int) -> list[Fold]:
    if (group_count := len(np.unique(group))) < fold_count:
        raise UserError(
            f"{fold_count} folds need at least {fold_count} conditions or groups, got {group_count}"
        )
    fold_indices = assign_folds(group, fold_count, np.random.default_rng([seed, fold_count, 1]))
    return [Fold(fold_indices != index, fold_indices == index) for index in range(fold_count)]


def _build_hold_out_fold(test: Mask, group: Indices) -> Fold:
    """Return the fold that trains on the groups without any condition in `test`."""
    return Fold(~np.isin(group, group[test]), test)


def _compute_published_test_mask(row_count: int, split_index: int) -> Mask:
    """Reproduce Hernández-Lobato and Adams 2015: successive shuffles by NumPy's legacy RNG."""
    rng = np.random.RandomState(1)
    *_, order = (rng.choice(row_count, row_count, replace=False) for _ in range(split_index + 1))
    return np.isin(np.arange(row_count), order[round(PUBLISHED_TRAIN_FRACTION * row_count) :])


def _match_category(codes: Floats, column: Column, equals: float | str | None) -> Mask:
    if equals is None:
        raise UserError(f"{column.name!r} is categorical; hold it out with `equals`")
    category = _format_value(equals)
    check_name("category", category, column.categories)
    return np.equal(codes, column.categories.index(category))


def _match_number(values: Floats, column: Column, equals: float | str) -> Mask:
    try:
        distances = np.abs(values - float(equals))
    except ValueError:
        raise UserError(f"{column.name!r} is numeric, but `equals` is {equals!r}") from None
    if distances.all():
        nearest = _format_value(float(values[distances.argmin()]))
        raise UserError(
            f"`equals` is {_format_value(equals)}, which leaves nothing to test; "
            f"the nearest {column.name} is {nearest}"
        )
    return distances == 0


def _format_value(value: float | str) -> str:
    """Return `value` as a user would type it: a whole number has no decimal point."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")
