"""Joint targets: the setting, the names of the covariances, and their algebra.

With `joint`, a method's `fit` gets one problem whose `y` is `JointRepeats`. Its `predict_joint`
returns each of `COVARIANCE_NAMES` as (row, target, other_target), and `mean` and any further
variances as (row, target). `aleatoric` and `epistemic` are the diagonals.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Self

import numpy as np
from pydantic import model_validator

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.core.problem import MethodSettings

MAX_JOINT_TARGETS = 16  # a network has an output for each pair of targets
COVARIANCE_NAMES = {"aleatoric": "aleatoric_covariance", "epistemic": "epistemic_covariance"}
"""By the name of the variance that is on its diagonal."""
MATRIX_DIMS = ("target", "other_target")

_UNSUPPORTED_SETTINGS = {  # name: the reason
    "batch_offsets": "the covariance of the targets' offsets is not estimated",
    "learn_input_scales": "each target would select its own scales; name the inputs in `log`",
    "transform": "the covariances would not be in the targets' units; transform the columns first",
}


class JointSettings(MethodSettings):
    """The settings of a method that can predict covariances between targets."""

    joint: bool = False
    """Predict all targets with one network, and add the covariances between them."""

    @model_validator(mode="after")
    def _reject_unsupported_settings(self) -> Self:
        for name, reason in _UNSUPPORTED_SETTINGS.items() if self.joint else []:
            setting = getattr(self, name)
            values = setting.values() if isinstance(setting, dict) else [setting]
            if any(value not in (False, "none") for value in values):
                raise ValueError(f"`joint` cannot be combined with `{name}`, because {reason}")
        return self


def is_joint(settings: MethodSettings) -> bool:
    """Return whether the `settings` of any method have `joint` on."""
    return isinstance(settings, JointSettings) and settings.joint


def get_diagonal(matrices: Floats) -> Floats:
    """Return the (…, target) diagonals of (…, target, other_target) `matrices`."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def build_diagonal_matrices(variances: Floats) -> Floats:
    """Return the (…, target, other_target) covariances of uncorrelated (…, target) `variances`."""
    return np.where(np.eye(variances.shape[-1], dtype=bool), variances[..., None], 0.0)


def scale_covariance(covariance: Floats, scales: Floats) -> Floats:
    """Return `covariance` after each target is multiplied by its entry of (…, target) `scales`."""
    return covariance * (scales[..., :, None] * scales[..., None, :])


def replace_variances(covariance: Floats, variances: Floats) -> Floats:
    """Return matrices with the correlations of `covariance`, and `variances` on their diagonals.

    They are positive semi-definite if `covariance` is. A target whose variance in `covariance` is
    zero is uncorrelated with the others.
    """
    diagonal = get_diagonal(covariance)
    scales = np.sqrt(variances / np.where(diagonal > 0, diagonal, np.inf))
    is_diagonal = np.eye(diagonal.shape[-1], dtype=bool)
    return np.where(is_diagonal, variances[..., None], scale_covariance(covariance, scales))


def format_covariance_column(target: str, other_target: str, variance: str) -> str:
    """Return the name in a table of a covariance. `variance` is a key of `COVARIANCE_NAMES`."""
    return f"{target}_{other_target}_{variance}_cov"


def list_covariance_columns(targets: Sequence[str], variance: str) -> dict[str, tuple[int, int]]:
    """Return the indices of each pair of `targets`, by the name of its column in a table.

    Raises:
        UserError: If two pairs have the same name.
    """
    columns: dict[str, tuple[int, int]] = {}
    for first, second in combinations(range(len(targets)), 2):
        name = format_covariance_column(targets[first], targets[second], variance)
        if columns.setdefault(name, (first, second)) != (first, second):
            raise UserError(f"the column {name!r} would name two pairs of targets; rename one")
    return columns
