"""The attributes `long_name` and `units` of labelled arrays, as in the CF conventions.

`DESCRIPTIONS` has the variables of observations, predictions, sweeps and forecasts. Metrics declare
theirs in their definitions, and experiments in `experiments._variables`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import xarray as xr

from secondguess.core.observations import get_schema, is_observations
from secondguess.core.problem import SHAPE
from secondguess.core.quantiles import QUANTILE_PATTERN
from secondguess.core.schema import Column, Schema


class DataUnit(NamedTuple):
    """A power of the unit that the data give to their targets or inputs."""

    role: Literal["target", "input"]
    exponent: int = 1
    is_product: bool = False
    """Whether it is the unit of `target` times that of `other_target`, if the targets' differ."""


TARGET, TARGET_SQUARED, INPUT = DataUnit("target"), DataUnit("target", 2), DataUnit("input")
TARGET_PRODUCT = DataUnit("target", 2, is_product=True)
DIMENSIONLESS, NATS = "1", "nat"


class Description(NamedTuple):
    """The attributes of one variable. Labels, indices and flags are dimensionless."""

    long_name: str
    units: str | DataUnit = DIMENSIONLESS


DESCRIPTIONS = {
    # Labels
    "condition": Description("Condition"),
    "input": Description("Input"),
    "target": Description("Target"),
    "dataset": Description("Data set"),
    "split": Description("Split"),
    "method_name": Description("Method"),
    "seed": Description("Seed"),
    # Observations
    "x": Description("Input value", INPUT),
    "y": Description("Measured value", TARGET),
    "group": Description("Group that splits keep together"),
    "condition_of": Description("Index of the measurement's condition"),
    "order": Description("Run order", "unit of the order column"),
    "batch": Description("Batch code"),
    "source_row": Description("Row number in the source table"),
    "source_index": Description("Index of the source table"),
    "true_mean": Description("True mean", TARGET),
    "true_noise": Description("True aleatoric variance", TARGET_SQUARED),
    "true_aleatoric_correlation": Description("True correlation of the noise"),
    "true_epistemic_correlation": Description("True correlation of the hidden inputs' effects"),
    "least_error": Description("Squared error of the best possible model", TARGET_SQUARED),
    # Observations from recordings
    "correlation_time": Description("Autocorrelation time", "s"),
    "signal_variance": Description("Variance of the whole recording", TARGET_SQUARED),
    "example_signal": Description("Example recording", TARGET),
    "example_drawn": Description("Whether the instant is a repeat"),
    "example_correlation": Description("Autocorrelation of the example recording"),
    "example_spectrum": Description("Spectrum of the example recording", "dB"),
    "example_tones": Description("Frequency of the harmonic", "Hz"),
    "example_levels": Description("Level of the harmonic", "dB"),
    "time": Description("Time", "s"),
    "lag": Description("Lag", "s"),
    "frequency": Description("Frequency", "Hz"),
    # Predictions
    "mean": Description("Predicted mean", TARGET),
    "aleatoric": Description("Aleatoric variance", TARGET_SQUARED),
    "epistemic": Description("Epistemic variance", TARGET_SQUARED),
    "covariance": Description("Signed covariance of two repeats", TARGET_SQUARED),
    "variance": Description("Variance of the first pass", TARGET_SQUARED),
    "second_variance": Description("Variance of the second pass's marginal", TARGET_SQUARED),
    "second_shift": Description("Squared shift of the second pass's marginal", TARGET_SQUARED),
    "epistemic_covariance": Description("Epistemic covariance of targets", TARGET_PRODUCT),
    "aleatoric_covariance": Description("Aleatoric covariance of targets", TARGET_PRODUCT),
    "other_target": Description("Other target"),
    "input_var": Description("Variance due to errors in the inputs", TARGET_SQUARED),
    "batch_var": Description("Variance of the batch offsets", TARGET_SQUARED),
    "support_lower": Description("Lower bound of the target", TARGET),
    "support_upper": Description("Upper bound of the target", TARGET),
    "support_transform": Description("Code of the target's transform"),
    "support_power": Description("Power of the Box–Cox transform"),
    "support_offset": Description("Offset of the Box–Cox transform", TARGET),
    "latent_mean": Description("Mean of the transformed target", "transformed unit"),
    "latent_var": Description("Variance of the transformed target", "(transformed unit)^2"),
    "lower": Description("Lower bound of the interval", TARGET),
    "upper": Description("Upper bound of the interval", TARGET),
    "fold": Description("Fold"),
    "in_region": Description("Whether the condition is in the held-out region"),
    # Training and tuning
    "step": Description("Optimiser step"),
    "training_loss": Description("Mean training loss of the standardised target"),
    "held_out_loss": Description("Mean loss on the early-stopping conditions"),
    "trial": Description("Trial"),
    "trial_settings": Description("Searched settings, as JSON"),
    "trial_error": Description("Error that ended the trial"),
    "trial_score": Description("Score on the inner folds", "unit of the selection metric"),
    "chosen_trial": Description("Trial with the lowest score, or −1"),
    "selection_metric": Description("Metric that ranks the trials"),
    # Sweeps
    "held_out": Description("Whether the condition is held out"),
    "low": Description("Standardised quantile at −2σ"),
    "high": Description("Standardised quantile at +2σ"),
    "lowest_quantile": Description("Lowest quantile of a quantile method", TARGET),
    "highest_quantile": Description("Highest quantile of a quantile method", TARGET),
    "binned_aleatoric": Description("Mean aleatoric variance", TARGET_SQUARED),
    "binned_epistemic": Description("Mean epistemic variance", TARGET_SQUARED),
    "binned_true_noise": Description("Mean true aleatoric variance", TARGET_SQUARED),
    "binned_least_error": Description("Mean squared error of the best model", TARGET_SQUARED),
    # Forecasts
    "by_repeats": Description("Fraction of the error that doubling the repeats removes"),
    "by_conditions": Description("Fraction of the error that doubling the conditions removes"),
    "rough": Description("Fraction of the error that no measurements remove"),
}
SHAPE_PATTERN = re.compile(rf"{SHAPE}(\d+)_(\w+)")


def describe_variables(
    dataset: xr.Dataset,
    schemas: Sequence[Schema] = (),
    descriptions: Mapping[str, Description] | None = None,
) -> xr.Dataset:
    """Return `dataset` with `long_name` and `units` on each variable whose name is known.

    Both are overwritten, because xarray copies attributes to the results of arithmetic.

    Args:
        dataset: Any dataset. Its arrays are not copied.
        schemas: The columns that give a `DataUnit` its value; by default, those of `dataset` if it
            holds observations. Without any, such a variable keeps the `units` that it has.
        descriptions: Additions to `DESCRIPTIONS`.
    """
    if not schemas and is_observations(dataset):
        schemas = [get_schema(dataset)]
    described = dataset.copy()
    for name, variable in described.variables.items():
        if description := (descriptions or {}).get(str(name)) or _find_description(str(name)):
            units = description.units
            if isinstance(units, DataUnit):
                known_units = None if schemas else variable.attrs.get("units")
                units = known_units or _format_data_unit(units, schemas)
            # xarray decodes any `units` that contain a lower-case "since" as dates, or raises.
            units = units.replace("since", "Since")
            variable.attrs.update(long_name=description.long_name, units=units)
    return described


def describe_predictions(predictions: xr.Dataset, schema: Schema) -> xr.Dataset:
    """Describe `predictions` of `schema`'s targets. A method's own variables are variances."""
    extra_variances = {
        name: Description(f"The method's variance `{name}`", TARGET_SQUARED)
        for name in map(str, predictions)
        if not _find_description(name)
    }
    return describe_variables(predictions, [schema], extra_variances)


def describe_column(column: Column) -> Description:
    """Return the description of an array of values of the input `column`."""
    return Description(column.name, _format_column_unit(column, INPUT))


def raise_unit(unit: str, exponent: int) -> str:
    """Return `unit` to the power `exponent`, such as `m^2` or `(m/s)^2`."""
    if exponent == 1:
        return unit
    return f"{unit}^{exponent}" if unit.isalpha() else f"({unit})^{exponent}"


def _find_description(name: str) -> Description | None:
    if match := SHAPE_PATTERN.fullmatch(name):
        return Description(f"Shape parameter `{match[2]}` of component {match[1]}")
    if match := QUANTILE_PATTERN.fullmatch(name):
        return Description(f"Predicted {match[1]}-quantile", TARGET)
    return DESCRIPTIONS.get(name)


def _format_data_unit(unit: DataUnit, schemas: Sequence[Schema]) -> str:
    """Return the unit that all columns share, or else a list such as "lift: N; moment: N m"."""
    columns = [
        column
        for schema in schemas
        for column in (schema.targets if unit.role == "target" else schema.inputs)
    ]
    pairs = [
        (column.name, _format_column_unit(column, unit)) for column in columns or [Column(name="")]
    ]
    if len({text for _, text in pairs}) == 1:
        return pairs[0][1]
    if unit.is_product:
        factors = _format_data_unit(DataUnit(unit.role), schemas)
        return f"unit of target * unit of other_target ({factors})"
    return "; ".join(f"{name}: {text}" for name, text in dict.fromkeys(pairs))


def _format_column_unit(column: Column, unit: DataUnit) -> str:
    if column.categories:
        return "category code"
    return raise_unit(column.unit or f"unit of the {unit.role}", unit.exponent)
