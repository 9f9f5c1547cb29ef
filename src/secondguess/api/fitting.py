"""Training one model on data in any supported form."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import xarray as xr
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from secondguess.api.reading import read_table
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import UserError
from secondguess.core.observations import is_observations
from secondguess.core.registry import DEFAULT_METHOD
from secondguess.datasets.notices import log_warnings
from secondguess.methods._base import load_method
from secondguess.model.batch_offsets import format_batch_variances
from secondguess.model.fitting import fit_model
from secondguess.model.model import Model
from secondguess.model.target_support import format_inferred_supports

log = logging.getLogger(__name__)

Names = str | Sequence[str]
"""One name, or several."""


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


UNSET: Any = _Unset()
"""The default of a table option. None cannot be, as it may be meant for a method's setting."""


def fit(
    data: Any,
    /,
    y: Any = None,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    *,
    inputs: Names = UNSET,
    targets: Names | Mapping[str, Names] = UNSET,
    group: str | ArrayLike | None = UNSET,
    categorical: Names = UNSET,
    log: Names = UNSET,
    tolerance: Mapping[str, float] = UNSET,
    identifier: str | ArrayLike | None = UNSET,
    order: str | ArrayLike | None = UNSET,
    batch: str | ArrayLike | None = UNSET,
    where: Mapping[str, Any] = UNSET,
    failed: Names = UNSET,
    keep_copies: bool = UNSET,
    units: Mapping[str, str] = UNSET,
    sheets: Names = UNSET,
    decimal: Literal[".", ","] | None = UNSET,
    encoding: str | None = UNSET,
    column_names: Names = UNSET,
    **settings: Any,
) -> Model:
    """Train a model: `fit(observations)`, `fit(table, inputs=…, targets=…)` or `fit(X, y)`.

    The arguments from `inputs` to `column_names` are the table options of `read_table`, which
    observations do not take. If a method has a setting of the same name, it gets any value of that
    setting's type. With `y`, the options `group`, `identifier`, `order` and `batch` also accept an
    array (row,). Warnings about the data and the fit are logged.

    Args:
        data: Observations from `read_table`; a table (a path, DataFrame, dict of columns or xarray
            object) or a list of tables; or the inputs that belong to `y`, as (row, input) or as
            one signal or image in each row, such as (row, channel, time).
        y: The targets, as (row,), (row, target) or (row, repeat, target). Without them, `method`
            and `seed` may follow `data` directly, as in `fit(observations, "gp", 1)`.
        method: A built-in or installed method's name, or the path of a plugin file.
        seed: A non-negative integer. It determines the model, on one machine and set of versions.
        inputs: The columns that define a condition.
        targets: The measured columns; or, for repeats side by side, each target's columns by name.
        group: A column, or several, whose equal values are never split apart, and whose unequal
            values are not repeats.
        categorical: Numeric inputs that are labels. Columns of text are always categorical.
        log: Inputs that act on a logarithmic scale.
        tolerance: By input, the largest difference between two logged values of one set point. It
            is relative for a log-scaled input.
        identifier: A column whose equal values mark repeats, whatever their logged inputs.
        order: A column of run numbers, times or durations, along which to test for drift.
        batch: A column, or several, of days, wells or the like, each of which may have an offset.
        where: By column, the value or values of the rows to read.
        failed: Further cell values that mark a failed run.
        keep_copies: Whether to keep rows that duplicate earlier ones. The default is False.
        units: The unit of each input or target, by name.
        sheets: The sheets of a workbook to read as one table.
        decimal: The decimal mark, for a file in which it is ambiguous.
        encoding: The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        column_names: The names of all columns in order, for a file without a header.
        **settings: The method's settings, as in a study file. `backbone` may also be a function.

    Returns:
        A model of every target, trained on all the data.

    Raises:
        ValueError: If the data, an option or a setting is invalid, the method does not apply to
            the data, or training diverged.
    """
    y, method, seed = _shift_positional_arguments(y, method, seed)
    keywords = {
        "inputs": inputs,
        "targets": targets,
        "group": group,
        "categorical": categorical,
        "log": log,
        "tolerance": tolerance,
        "identifier": identifier,
        "order": order,
        "batch": batch,
        "where": where,
        "failed": failed,
        "keep_copies": keep_copies,
        "units": units,
        "sheets": sheets,
        "decimal": decimal,
        "encoding": encoding,
        "column_names": column_names,
    }
    setting_fields = load_method(method).settings_type.model_fields
    table_options: dict[str, Any] = {}
    for key, value in keywords.items():
        if value is UNSET:
            continue
        is_setting = key in setting_fields and (
            is_observations(data) or _is_of_type(value, setting_fields[key].annotation)
        )
        (settings if is_setting else table_options)[key] = value
    return fit_observations(read_table(data, y, **table_options), method, seed, settings)


def fit_observations(
    observations: xr.Dataset,
    method: str,
    seed: int,
    raw_settings: dict[str, Any],
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> Model:
    """Train a model as `model.fitting.fit_model` does, and log its assumptions and warnings."""
    model = fit_model(observations, method, seed, raw_settings, checkpoints=checkpoints)
    assumptions = format_inferred_supports(model.supports) + _format_learnt_scales(model)
    if model.settings.batch_offsets and "batch" in observations:
        targets = list(observations.indexes["target"])
        assumptions += format_batch_variances(model.batch_variances, targets)
    for message in assumptions:
        log.info("%s", message)
    log_warnings([*model.record["suspects"], *model.get_warnings()])
    return model


def _format_learnt_scales(model: Model) -> list[str]:
    """Return a sentence for each target on which `model` learnt a scale."""
    inputs, messages = model.schema.inputs, []
    for target, scaling in zip(model.schema.targets, model.scalings, strict=True):
        scales = []
        if (power := model.supports[target.name].power) != 1:
            scales.append(f"to the power {power:g}")
        if names := scaling.list_log_scaled_inputs(inputs):
            scales.append(f"with {', '.join(names)} on a logarithmic scale")
        if scales:
            messages.append(f"{target.name} is fitted {', '.join(scales)}.")
    return messages


def _shift_positional_arguments(y: Any, method: Any, seed: int) -> tuple[Any, str, int]:
    """Return `y`, `method` and `seed`, also for the call `fit(data, method[, seed])`."""
    if not isinstance(y, str):
        return y, method, seed
    if not isinstance(method, str):
        return None, y, method
    if method != DEFAULT_METHOD:
        raise UserError(
            f"the second argument {y!r} is a method's name, but method={method!r} is set too; "
            "name a table's target columns with `targets`"
        )
    return None, y, seed


def _is_of_type(value: Any, annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return False
    return True
