"""Any method as a scikit-learn estimator."""

from collections.abc import Container
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from secondguess.api.fitting import fit_observations
from secondguess.api.reading import find_unused_names, read_table
from secondguess.core.arrays import Floats, convert_tensors
from secondguess.core.backbones import BACKBONE_KEY
from secondguess.core.code_references import CodeReference
from secondguess.core.registry import DEFAULT_METHOD
from secondguess.methods._base import load_method


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor that predicts aleatoric and epistemic variance. Equal rows of X are repeats.

    Args:
        method: A built-in or installed method's name, or the path of a plugin file.
        settings: The method's settings, as in a study file.
        random_state: The seed; or a generator, or None for NumPy's global one, that draws it.
        backbone: A function from the input shape to a `torch.nn.Module`, or `FILE.py:name`.

    Attributes:
        model_: The trained `Model`, after `fit`.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        backbone: CodeReference | None = None,
    ) -> None:
        self.method = method
        self.settings = settings
        self.random_state = random_state
        self.backbone = backbone

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train the model.

        Args:
            X: Numeric inputs, as (row, input), or as (row, …) for a signal or an image.
            y: The measurements, as (row,) or (row, target).
            groups: Labels (row,). The method's own validation splits keep each group together.

        Returns:
            This estimator.

        Raises:
            ValueError: If the data or a setting is invalid, the method does not apply to the data,
                or training diverged.
        """
        X, y = convert_tensors((X, y))
        X, y = validate_data(
            self,
            X,
            y,
            dtype=float,
            multi_output=True,
            y_numeric=True,
            allow_nd=True,
            ensure_min_samples=2,
        )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        input_names = getattr(self, "feature_names_in_", [])
        inputs = pd.DataFrame(X, columns=input_names) if len(input_names) else X
        observations = read_table(inputs, y, targets=_name_targets(y, input_names), group=groups)
        settings = dict(self.settings or {})
        if self.backbone is not None:
            settings[BACKBONE_KEY] = self.backbone
        self.model_ = fit_observations(observations, self.method, int(seed), settings)
        self._target_shape = y.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Predict the mean, and optionally the standard deviation of one new measurement.

        Args:
            X: Numeric inputs, shaped as in `fit`.
            return_std: Whether to return the root of the aleatoric plus epistemic variance too.

        Returns:
            The mean, or the mean and the standard deviation. Each is (row,) or (row, target), as
            `y` was in `fit`, and in its units.
        """
        predictions = self.predict_parts(X)
        if return_std:
            load_method(self.model_.method).require_variances("`return_std`")
        mean, variance = (
            values.to_numpy().reshape(-1, *self._target_shape)
            for values in (predictions["mean"], predictions["aleatoric"] + predictions["epistemic"])
        )
        return (mean, np.sqrt(variance)) if return_std else mean

    def predict_parts(self, X: Any, input_sd: dict[str, float] | None = None) -> xr.Dataset:
        """Predict the mean and each variance separately.

        Args:
            X: Numeric inputs, shaped as in `fit`.
            input_sd: The standard deviations of independent errors in the inputs, by name. The
                columns of a plain array are named `x0`, `x1` and so on.

        Returns:
            The result of `Model.predict`: `mean`, `aleatoric` and `epistemic`, by row and target.
        """
        check_is_fitted(self)
        X = validate_data(self, convert_tensors(X), dtype=float, allow_nd=True, reset=False)
        return self.model_.predict(X, input_sd)


def _name_targets(y: Floats, input_names: Container[str]) -> list[str]:
    """Return `y`, or `y0`, `y1`…, with underscores appended until no input has such a name."""
    target_count = y[0].size
    names = ["y"] if target_count == 1 else [f"y{index}" for index in range(target_count)]
    return find_unused_names(names, input_names)
