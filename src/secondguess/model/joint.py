"""The predictions of a joint model: those of each target, and the covariances between targets."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.core.joint import (
    COVARIANCE_NAMES,
    get_diagonal,
    replace_variances,
    scale_covariance,
)
from secondguess.methods._prediction import Prediction
from secondguess.model.recalibration import Recalibration


@dataclass(frozen=True)
class JointPrediction:
    """A method's prediction of all standardised targets."""

    marginals: list[Prediction]
    """The prediction of each target."""
    aleatoric: Floats
    """(row, target, other_target)."""
    epistemic: Floats
    """(row, target, other_target)."""

    @classmethod
    def from_variables(cls, variables: Mapping[str, Floats]) -> Self:
        """Parse the result of a method's `predict_joint`."""
        arrays = dict(variables)
        mean = arrays.pop("mean")
        aleatoric, epistemic = map(arrays.pop, COVARIANCE_NAMES.values())
        marginals = [
            Prediction(
                mean[:, index],
                aleatoric[:, index, index],
                epistemic[:, index, index],
                {name: values[:, index] for name, values in arrays.items()},
            )
            for index in range(mean.shape[1])
        ]
        return cls(marginals, aleatoric, epistemic)

    @classmethod
    def from_diverged_fit(cls, row_count: int, target_count: int) -> Self:
        """Return a prediction that is all NaN."""
        missing = np.full((row_count, target_count, target_count), np.nan)
        matrices = dict.fromkeys(COVARIANCE_NAMES.values(), missing)
        return cls.from_variables({"mean": get_diagonal(missing)} | matrices)

    def compute_covariances(
        self, variances: Mapping[str, Floats], recalibrations: Sequence[Recalibration]
    ) -> dict[str, Floats]:
        """Return both covariances, by name, in the units of `variances`.

        Args:
            variances: The final `aleatoric` and `epistemic`, as (row, target). They become the
                diagonals, so that a change of units or a bound leaves the correlations unchanged.
            recalibrations: One for each target, or none. Variance that they transfer from the
                aleatoric part to the epistemic part keeps its correlations.
        """
        matrices = {"aleatoric": self.aleatoric, "epistemic": self.epistemic}
        if recalibrations:
            _, epistemic_scales, transfer_scales, _ = np.sqrt(list(map(astuple, recalibrations))).T
            transferred = scale_covariance(self.aleatoric, transfer_scales)
            matrices["epistemic"] = scale_covariance(self.epistemic, epistemic_scales) + transferred
        return {
            COVARIANCE_NAMES[name]: replace_variances((matrix + matrix.mT) / 2, variances[name])
            for name, matrix in matrices.items()
        }
