"""Post-hoc calibration of any method's two variances, on held-out conditions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from secondguess.core.arrays import Floats
from secondguess.core.errors import NotApplicableError
from secondguess.core.repeats import Repeats
from secondguess.methods._prediction import Prediction

MIN_RECALIBRATION_CONDITIONS = 10  # held-out conditions that have repeats
MAX_LOG_SCALE = 30.0  # in either direction


@dataclass(frozen=True)
class Recalibration:
    """A linear map of the aleatoric variance a and the epistemic variance e.

        a′ = aleatoric_scale · a + reverse_transfer_scale · e
        e′ = epistemic_scale · e + transfer_scale · a

    `transfer_scale` corrects a method that attributes its own error to measurement noise.
    `reverse_transfer_scale` is for a method that predicts only a total variance.
    """

    aleatoric_scale: float = 1.0
    epistemic_scale: float = 1.0
    transfer_scale: float = 0.0
    reverse_transfer_scale: float = 0.0

    @classmethod
    def fit(
        cls,
        y: Repeats,
        mean: Floats,
        aleatoric: Floats,
        epistemic: Floats,
        separates_variances: bool = True,
    ) -> Self:
        """Maximise the likelihood first of the repeats' s², and then of ȳ − μ ~ N(0, e′ + a′/n).

        `y` holds held-out measurements, and the other arguments are the uncalibrated predictions
        (condition,) in the same units. Without `separates_variances`, a has no meaning of its own,
        so a′ is a multiple of the total variance.

        Raises:
            NotApplicableError: If fewer than `MIN_RECALIBRATION_CONDITIONS` have repeats.
        """
        has_repeats = y.count > 1
        if has_repeats.sum() < MIN_RECALIBRATION_CONDITIONS:
            raise NotApplicableError(
                f"recalibration needs {MIN_RECALIBRATION_CONDITIONS} held-out conditions with "
                f"repeats, and has {has_repeats.sum()}"
            )
        noise_profile = aleatoric if separates_variances else aleatoric + epistemic
        variance_ratio = np.average(
            (y.variance / noise_profile)[has_repeats], weights=y.count[has_repeats] - 1
        )
        aleatoric_scale = float(max(variance_ratio, np.exp(-MAX_LOG_SCALE)))

        squared_residual = (y.mean - mean) ** 2
        sampling_variance = aleatoric_scale * noise_profile / y.count
        # Normalise the scales, so that the search starts near the optimum in any units.
        typical_variance = (squared_residual + sampling_variance).mean()
        components = np.stack([epistemic, aleatoric])
        base_scales = typical_variance / np.where(
            components.any(axis=1), components.mean(axis=1), np.inf
        )

        def compute_nll_and_gradient(log_scales: Floats) -> tuple[float, Floats]:
            terms = (base_scales * np.exp(log_scales))[:, None] * components
            variance = terms.sum(axis=0) + sampling_variance
            ratio = squared_residual / variance
            nll = np.mean(np.log(variance / typical_variance) + ratio)
            return nll, np.mean(terms * (1 - ratio) / variance, axis=1)

        bounds = [(-MAX_LOG_SCALE, MAX_LOG_SCALE)] * 2
        optimum = minimize(compute_nll_and_gradient, np.log([0.5, 0.5]), jac=True, bounds=bounds)
        epistemic_scale, transfer_scale = (base_scales * np.exp(optimum.x)).tolist()
        reverse_transfer_scale = 0.0 if separates_variances else aleatoric_scale
        return cls(aleatoric_scale, epistemic_scale, transfer_scale, reverse_transfer_scale)

    def scale_variances(self, prediction: Prediction) -> Prediction:
        """Return `prediction` with a′ and e′ in place of its two variances."""
        return replace(
            prediction,
            aleatoric=self.aleatoric_scale * prediction.aleatoric
            + self.reverse_transfer_scale * prediction.epistemic,
            epistemic=self.epistemic_scale * prediction.epistemic
            + self.transfer_scale * prediction.aleatoric,
        )
