"""The support of one target: declared in the settings, or inferred from its measurements."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Mask
from secondguess.core.errors import UserError, add_error_context, check_name
from secondguess.core.observations import get_repeats
from secondguess.core.outliers.suspects import drop_suspects
from secondguess.core.preprocessing import build_problem
from secondguess.core.problem import MethodSettings
from secondguess.core.source_rows import format_source_rows
from secondguess.core.target_settings import Bounds
from secondguess.densities.transforms import TRANSFORMS, Transform, build_power_transform
from secondguess.methods._prediction import Prediction
from secondguess.model.back_transform import back_transform_prediction
from secondguess.model.scale_selection import select_power

MIN_COUNT_AT_BOUND = 3  # measurements at or near an upper bound, to infer it
NEAR_ONE = 0.95


@dataclass(frozen=True)
class TargetSupport:
    """The bounds of a target, in its units, and the transform on whose scale a method fits it."""

    lower: float | None = None
    upper: float | None = None
    """None is infinite. The bounds are within the transform's domain."""
    is_inferred: bool = False
    """Whether a bound comes from the training measurements."""
    transform_name: str = "none"
    """A value of the setting `transform`."""
    power: float = 1.0
    offset: float = 0.0
    """The parameters of the power transform that `auto` selected. A power of 1 means none."""

    @property
    def transform(self) -> Transform | None:
        if self.power != 1:
            return build_power_transform(self.power, self.offset)
        return TRANSFORMS.get(self.transform_name)

    def constrain_prediction(self, latent: Prediction) -> Prediction:
        """Convert `latent`, a prediction of the transformed target, to one within the support.

        The bounds clip the mean. They do not shrink the variances, which the method estimated from
        measurements within the bounds, but two finite bounds limit the epistemic variance.
        """
        if latent.quantiles:  # they commute with any non-decreasing function
            return latent.map_locations(self._convert_from_latent)
        prediction = latent
        if transform := self.transform:
            clipped = replace(latent, mean=self._clip_latent(latent.mean, transform))
            prediction = back_transform_prediction(clipped, transform)
        constants = {"support_lower": self.lower, "support_upper": self.upper}
        if self.power != 1:
            constants |= {"support_power": self.power, "support_offset": self.offset}
        variables = {
            name: np.full(len(latent.mean), value)
            for name, value in constants.items()
            if value is not None
        }
        mean, epistemic = np.clip(prediction.mean, self.lower, self.upper), prediction.epistemic
        if self.lower is not None and self.upper is not None:
            epistemic = np.minimum(epistemic, np.maximum(mean - self.lower, self.upper - mean) ** 2)
        return replace(
            prediction,
            mean=mean,
            epistemic=epistemic,
            support_variables={**variables, **prediction.support_variables},
        )

    def format_bounds(self, target: str) -> str:
        """Return an inequality such as "0 ≤ yield ≤ 100"."""
        lower, upper = (
            "" if bound is None else f"{bound:.15g}" for bound in (self.lower, self.upper)
        )
        if not upper:
            return f"{target} ≥ {lower}"
        return " ≤ ".join(filter(None, [lower, target, upper]))

    def _clip_latent(self, latent: Floats, transform: Transform) -> Floats:
        """Clip `latent` to the bounds on the scale of `transform`."""
        with np.errstate(divide="ignore"):
            lower, upper = (
                None if bound is None else transform.forward(np.array(bound))
                for bound in (self.lower, self.upper)
            )
        return np.clip(latent, lower, upper)

    def _convert_from_latent(self, values: Floats) -> Floats:
        """Back-transform `values` if there is a transform, and clip them to the bounds."""
        if transform := self.transform:
            values = transform.inverse(self._clip_latent(values, transform))
        return np.clip(values, self.lower, self.upper)


def build_supports(observations: xr.Dataset, settings: MethodSettings) -> dict[str, TargetSupport]:
    """Return the support that `settings` give each target of `observations`, by name.

    Raises:
        UserError: If a setting names an unknown target, or a measurement is outside its bounds.
    """
    bounds, transform_names = (
        _get_setting_by_target(settings, name, observations) for name in ("bounds", "transform")
    )
    return {
        target: _restrict_to_domain(
            _build_bounds(observations, target, bounds[target]), transform_names[target]
        )
        for target in observations.indexes["target"]
    }


def select_transforms(
    marked: xr.Dataset, supports: Mapping[str, TargetSupport], seed: int
) -> dict[str, TargetSupport]:
    """Return `supports`, with a power transform selected for each target whose setting is `auto`.

    It applies to targets with the lower bound 0, except 0/1 outcomes. Any suspect measurements of
    the observations `marked` do not affect the selection.
    """
    selected, screened = dict(supports), drop_suspects(marked)
    for target, support in supports.items():
        if support.transform_name != "auto" or support.lower != 0:
            continue
        y, _ = get_repeats(screened, target)
        if np.isin(y.values, [0, 1]).all():
            continue
        power, offset = select_power(build_problem(screened, target, seed)[0], y.values)
        if power != 1:
            selected[target] = replace(support, power=float(power), offset=float(offset))
    return selected


def transform_targets(
    observations: xr.Dataset, supports: Mapping[str, TargetSupport]
) -> xr.Dataset:
    """Return `observations` with `y` on the scale of each target's transform in `supports`.

    Raises:
        UserError: If a measurement is outside the domain of its transform.
    """
    if not any(support.transform for support in supports.values()):
        return observations
    y = observations["y"].astype(float).load()
    for target in observations.indexes["target"]:
        support = supports.get(target, TargetSupport())
        if not (transform := support.transform):
            continue
        values = y.sel(target=target).values
        with np.errstate(divide="ignore", invalid="ignore"):
            latent = transform.forward(values)
        is_invalid = _is_outside(values, transform.lower, transform.upper) | np.isinf(latent)
        requirement = f"transform={support.transform_name} requires {transform.domain_description}"
        _reject_measurements(observations, target, is_invalid, requirement)
        y.loc[{"target": target}] = latent
    return observations.assign(y=y)


def infer_support(y: Floats) -> TargetSupport:
    """Infer from the measurements `y` a non-negative quantity, a proportion or a percentage."""
    if not len(y) or y.min() < 0:
        return TargetSupport()
    is_binary = np.array_equal(np.unique(y), [0, 1])
    upper = None
    if is_binary or (y.max() <= 1 and np.sum(y >= NEAR_ONE) >= MIN_COUNT_AT_BOUND):
        upper = 1.0
    elif y.max() == 100 and np.sum(y == 100) >= MIN_COUNT_AT_BOUND:
        upper = 100.0
    return TargetSupport(0.0, upper, is_inferred=True)


def format_inferred_supports(supports: Mapping[str, TargetSupport]) -> list[str]:
    """Return one sentence on all inferred `supports`, or none if there are none."""
    inequalities = [
        support.format_bounds(target) for target, support in supports.items() if support.is_inferred
    ]
    if not inequalities:
        return []
    return [
        f"Predictions are limited to {', '.join(inequalities)}, as the measurements are; "
        "to override this, set bounds=none or bounds=LOWER,UPPER."
    ]


def _build_bounds(observations: xr.Dataset, target: str, bounds: Bounds) -> TargetSupport:
    y = observations["y"].sel(target=target).values
    if bounds == "auto":
        return infer_support(y[~np.isnan(y)])
    if bounds == "none":
        return TargetSupport()
    support = TargetSupport(*bounds)
    requirement = f"the setting `bounds` requires {support.format_bounds(target)}"
    _reject_measurements(observations, target, _is_outside(y, *bounds), requirement)
    return support


def _restrict_to_domain(support: TargetSupport, transform_name: str) -> TargetSupport:
    """Add a transform to `support`, and intersect the bounds with its domain."""
    if not (transform := TRANSFORMS.get(transform_name)):
        return replace(support, transform_name=transform_name)
    lower = max((end for end in (support.lower, transform.lower) if end is not None), default=None)
    upper = min((end for end in (support.upper, transform.upper) if end is not None), default=None)
    is_inferred = support.is_inferred and (lower, upper) != (transform.lower, transform.upper)
    return TargetSupport(lower, upper, is_inferred, transform_name)


def _is_outside(y: Floats, lower: float | None, upper: float | None) -> Mask:
    return np.abs(y - np.clip(y, lower, upper)) > 0


def _get_setting_by_target(
    settings: MethodSettings, name: str, observations: xr.Dataset
) -> dict[str, Any]:
    """Return the setting `name` for each target. A target that it omits gets the default."""
    value, targets = getattr(settings, name), list(observations.indexes["target"])
    if not isinstance(value, dict):
        return dict.fromkeys(targets, value)
    with add_error_context(name):
        for target in value:
            check_name("target", target, targets)
    return dict.fromkeys(targets, type(settings).model_fields[name].default) | value


def _reject_measurements(
    observations: xr.Dataset, target: str, is_invalid: Mask, requirement: str
) -> None:
    """Raise `UserError`, naming the first row, if any measurement of `target` `is_invalid`."""
    if not len(indices := np.flatnonzero(is_invalid)):
        return
    (location,) = format_source_rows(observations, indices[:1])
    value = observations["y"].sel(target=target).values[indices[0]]
    total = f" ({len(indices):,} measurements violate this)" if len(indices) > 1 else ""
    raise UserError(f"{location}: {target} is {value:.15g}, but {requirement}{total}")
