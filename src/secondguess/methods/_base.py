"""The typed interface of a method, and the only code that reads the names in a method's module."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol, Self

import numpy as np

from secondguess.core.arrays import Floats, Weights, convert_tensors
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.errors import NotApplicableError, UserError
from secondguess.core.problem import MethodSettings, Problem
from secondguess.core.registry import METHODS, check_required_names
from secondguess.methods._prediction import Prediction

REQUIRED_NAMES = ("Settings", "fit", "predict")
VARIANCE_SETTINGS = ("recalibrate", "batch_offsets")  # each adjusts the predicted variances


class FitFunction(Protocol):
    """The signature of `Method.fit`."""

    def __call__(
        self,
        problems: Sequence[Problem],
        settings: MethodSettings,
        checkpoints: CheckpointStore = NO_CHECKPOINTS,
    ) -> list[Weights]: ...


@dataclass(frozen=True, kw_only=True)
class Method:
    """An uncertainty method, built in or a plugin.

    A method sees standardised features and one standardised target at a time, or all targets with
    the setting `joint`. Each callable has the same name in the method's module, and an optional one
    is None if the module lacks it.
    """

    name: str
    """A built-in or installed name, or the path of a plugin file."""
    summary: str
    """The first line of the module's docstring."""
    source_file: str | None
    settings_type: type[MethodSettings]
    """The module's `Settings`, with a field for each setting."""

    fit: FitFunction
    """`fit(problems, settings, checkpoints)` returns the weights of each problem.

    It gets every seed, fold and target in one call, so that it can train them as one batch. It
    raises `NotApplicableError` if the method does not apply to the data, and returns non-finite
    weights for a problem on which it diverged. The module's `fit` may omit `checkpoints`.
    """
    predict: Callable[[Weights, Floats, MethodSettings], Prediction]
    """`predict(weights, x, settings)` predicts at the features `x` (row, feature).

    The module's `predict` returns a dict, as `Prediction.from_variables` describes, or
    `Prediction.from_quantiles` if the module has `QUANTILES = True`.
    """

    predict_mean: Callable[[Weights, Floats, MethodSettings], Floats] | None = None
    """`predict_mean(weights, x, settings)` returns only the mean (row,), at a lower cost.

    Sampling the errors in the inputs calls it, or else `predict`, many times.
    """
    diagnose: Callable[[Weights], Diagnosis] | None = None
    """`diagnose(weights)` returns statistics of one fit for the report, and any warning."""
    error_covariance: Callable[[Weights, Floats], Floats] | None = None
    """`error_covariance(weights, x)` returns the covariance (row, row) of the mean's errors.

    Without it, `suggest` assumes a Matérn kernel.
    """
    mean_networks: Callable[[Weights, MethodSettings], Weights | None] | None = None
    """`mean_networks(weights, settings)` returns networks whose average first output is the mean.

    Errors in the inputs are propagated through these networks, and sampled if there are none.
    """
    joint_density: Callable[[Weights, Floats, Floats, MethodSettings], Floats] | None = None
    """`joint_density(weights, row, y, settings)` returns the density p(y₁, y₂) of two repeats.

    `row` is (feature,), `y` is the grid (point,) of both repeats, and the result is (point, point).
    `covariance_operator` requires it.
    """
    predict_joint: Callable[[Weights, Floats, MethodSettings], dict[str, Floats]] | None = None
    """`predict_joint(weights, x, settings)` replaces `predict` if the setting `joint` is on.

    `fit` then gets one problem for all targets. See `core.joint` for the arrays of the result.
    """

    separates_variances: bool = True
    """The module's `SEPARATES`: False if it predicts all variance as epistemic, or no variance."""
    predicts_quantiles: bool = False
    """The module's `QUANTILES`: True if it predicts quantiles instead of variances."""
    is_deterministic: bool = False
    """The module's `DETERMINISTIC`: True if the seed does not affect a fit to small data."""
    is_robust: bool = False
    """The module's `ROBUST`: True if gross errors (`core.outliers`) are dropped before `fit`."""

    @classmethod
    def from_module(cls, module: ModuleType, name: str | None = None) -> Self:
        """Build the method that `module` defines, validating each result of `fit` and `predict`.

        Args:
            module: A module that defines at least `REQUIRED_NAMES`.
            name: The method's name in error messages. The default is the module's name.

        Raises:
            UserError: If `module` lacks a required name.
        """
        name = name or module.__name__
        check_required_names(module, REQUIRED_NAMES, name, "a method")
        predicts_quantiles = getattr(module, "QUANTILES", False)
        parse = Prediction.from_quantiles if predicts_quantiles else Prediction.from_variables

        def fit(
            problems: Sequence[Problem],
            settings: MethodSettings,
            checkpoints: CheckpointStore = NO_CHECKPOINTS,
        ) -> list[Weights]:
            for key in VARIANCE_SETTINGS:
                if getattr(settings, key):
                    method.require_variances(f"the setting `{key}`")
            if "checkpoints" in inspect.signature(module.fit).parameters:
                result = module.fit(problems, settings, checkpoints=checkpoints)
            else:
                result = module.fit(problems, settings)
            return parse_weights(result, len(problems), name)

        def predict(weights: Weights, x: Floats, settings: MethodSettings) -> Prediction:
            return parse(module.predict(weights, x, settings), len(x), name)

        method = cls(
            name=name,
            summary=(module.__doc__ or "").partition("\n")[0],
            source_file=getattr(module, "__file__", None),
            settings_type=module.Settings,
            fit=fit,
            predict=predict,
            predict_mean=getattr(module, "predict_mean", None),
            diagnose=getattr(module, "diagnose", None),
            error_covariance=getattr(module, "error_covariance", None),
            mean_networks=getattr(module, "mean_networks", None),
            joint_density=getattr(module, "joint_density", None),
            predict_joint=getattr(module, "predict_joint", None),
            separates_variances=getattr(module, "SEPARATES", True) and not predicts_quantiles,
            predicts_quantiles=predicts_quantiles,
            is_deterministic=getattr(module, "DETERMINISTIC", False),
            is_robust=getattr(module, "ROBUST", False),
        )
        return method

    def require_variances(self, feature: str) -> None:
        """Raise `NotApplicableError`, naming `feature`, if the method predicts only quantiles."""
        if self.predicts_quantiles:
            raise NotApplicableError(
                f"{feature} requires variances, and {self.name} predicts only quantiles"
            )


def load_method(name: str) -> Method:
    """Import the method `name`: a built-in or installed name, or the path of a plugin file.

    The result is not cached, so an edit to a plugin file takes effect at the next call.
    """
    return Method.from_module(METHODS.load_module(name), name)


def parse_weights(result: Any, problem_count: int, method_name: str) -> list[Weights]:
    """Validate the `result` of a method module's `fit`, and return it as NumPy arrays.

    Raises:
        UserError: Unless `result` holds `problem_count` dicts of numeric arrays or tensors.
    """
    if not isinstance(result, list | tuple) or len(result) != problem_count:
        raise UserError(f"{method_name}: `fit` must return a list, with a dict for each problem")
    result = convert_tensors(result)
    for weights in result:
        if not isinstance(weights, Mapping):
            raise UserError(f"{method_name}: `fit` returned a {type(weights).__name__}, not a dict")
        for key, values in weights.items():
            if np.asarray(values).dtype.kind not in "fiub":
                raise UserError(
                    f"{method_name}: `fit` returned a {type(values).__name__} as {key!r}; a model "
                    "is saved as numeric arrays, so that loading it executes no code"
                )
    # Saving gives a scalar one dimension, so a new model must have it too.
    return [{key: np.atleast_1d(values) for key, values in weights.items()} for weights in result]
