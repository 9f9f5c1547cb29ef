"""Claims, and the verdicts that their measurements over seeds give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from secondguess.core.summaries import CONFIDENCE_LEVEL, UNIT_RATIO_RANGE

ABOVE_ONE = (1.0, np.inf)


@dataclass(frozen=True)
class Claim:
    """A statement, with the measurements that test it.

    Attributes:
        source: The theorem, figure or table of the paper that makes the statement.
        statement: What is claimed, as a sentence.
        measure: A description of the measured quantity.
        values: That quantity, for each seed.
        accepted_range: The bounds, fixed in advance, within which the quantity confirms the
            statement. By default it is a ratio that should be close to 1.
        failure_verdict: The verdict if the confidence interval lies outside that range.
    """

    source: str
    statement: str
    measure: str
    values: ArrayLike
    accepted_range: tuple[float, float] = UNIT_RATIO_RANGE
    failure_verdict: str = "does not reproduce"

    @classmethod
    def from_requirement(
        cls, statement: str, measure: str, values: ArrayLike, accepted_range: tuple[float, float]
    ) -> Self:
        """Return a claim that this project makes of its own methods, with the source "Target"."""
        return cls("Target", statement, measure, values, accepted_range, "is missed")

    def compute_interval(self) -> tuple[float, float, float]:
        """Return the mean of `values`, and the lower and upper bounds of its Student interval.

        Positive ratios are averaged on a log scale. The bounds are NaN for a single seed, or if
        any value is not finite.
        """
        values = np.ravel(self.values).astype(float)
        is_logarithmic = self.accepted_range[0] > 0 and bool((values > 0).all())
        values = np.log(values) if is_logarithmic else values
        half_width = np.nan
        if len(values) > 1 and np.isfinite(values).all():
            quantile = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, len(values) - 1)
            half_width = quantile * values.std(ddof=1) / np.sqrt(len(values))
        interval = values.mean() + np.array([0, -half_width, half_width])
        return tuple(np.exp(interval) if is_logarithmic else interval)

    def compute_verdict(self) -> str:
        """Return "holds", `failure_verdict` or "inconclusive", from the confidence interval."""
        _, low, high = self.compute_interval()
        accepted_low, accepted_high = self.accepted_range
        if accepted_low <= low and high <= accepted_high:
            return "holds"
        if high < accepted_low or low > accepted_high:
            return self.failure_verdict
        return "inconclusive"


def tabulate_claims(claims: Mapping[str, Sequence[Claim]]) -> pd.DataFrame:
    """Return a row for each of `claims`, which are keyed by the label of their data set."""
    return pd.DataFrame([_build_row(label, claim) for label in claims for claim in claims[label]])


def _build_row(dataset_label: str, claim: Claim) -> dict[str, Any]:
    value, low, high = claim.compute_interval()
    accepted_low, accepted_high = claim.accepted_range
    return {
        "source": claim.source,
        "statement": claim.statement,
        "dataset": dataset_label,
        "measure": claim.measure,
        "value": value,
        "low": low,
        "high": high,
        "accepted_low": accepted_low,
        "accepted_high": accepted_high,
        "verdict": claim.compute_verdict(),
    }
