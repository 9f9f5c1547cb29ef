"""The types of the method settings that have one value for all targets, or one for each by name."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from secondguess.core.errors import check_name

Bounds = Literal["auto", "none"] | tuple[float | None, float | None]
"""A lower and an upper bound, of which None is infinite; or `auto` to infer them."""
TransformName = Literal["none", "auto", "log", "log1p", "asinh", "sqrt", "logit"]


def _parse_bounds(value: Any) -> Any:
    """Parse `auto`, `none`, a pair or the text `LOWER,UPPER`. An infinite bound becomes None."""
    if value is None or (isinstance(value, str) and value in ("auto", "none")):
        return value or "none"
    try:
        lower, upper = (
            default if item is None or str(item).strip() in ("", "none") else float(item)
            for item, default in zip(
                value.split(",") if isinstance(value, str) else value,
                (-math.inf, math.inf),
                strict=True,
            )
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"must be auto, none or LOWER,UPPER, such as 0,100 or 0,inf; got {value!r}"
        ) from None
    if not lower < upper:
        raise ValueError(f"the lower bound {lower:g} must be below the upper bound {upper:g}")
    return tuple(bound if math.isfinite(bound) else None for bound in (lower, upper))


def _parse_transform(value: Any) -> Any:
    name = "none" if value is None else value
    check_name("transform", name, get_args(TransformName))
    return name


def _parse_by_target(parse_value: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {target: parse_value(item) for target, item in value.items()}
    return parse_value(value)


BoundsSetting = Annotated[
    Bounds | dict[str, Bounds], BeforeValidator(partial(_parse_by_target, _parse_bounds))
]
TransformSetting = Annotated[
    TransformName | dict[str, TransformName],
    BeforeValidator(partial(_parse_by_target, _parse_transform)),
]
