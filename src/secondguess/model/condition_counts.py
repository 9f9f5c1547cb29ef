"""The measurement count of each training condition, indexed by a hash of its inputs.

A saved model can thus recognise a training condition without storing its inputs.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from secondguess.core.arrays import Floats, Indices


@dataclass(frozen=True)
class ConditionCounts:
    """A sorted index from the hash of a condition's inputs to its number of measurements."""

    hashes: NDArray[np.int64]
    """(condition,), ascending. Equal inputs in different groups have equal hashes."""
    counts: Indices
    """(condition,): the number of measurements of any target."""

    @classmethod
    def from_observations(cls, observations: xr.Dataset) -> Self:
        """Count the measurements of each condition of `observations` that has any."""
        conditions, counts = np.unique(observations["condition_of"].values, return_counts=True)
        hashes = _hash_rows(observations["x"].values[conditions])
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], counts[order])

    @property
    def repeat_count(self) -> int:
        """The number of measurements beyond the first of each condition."""
        return int(self.counts.sum()) - len(self.counts)

    def count_measurements(self, x: Floats) -> Indices:
        """Count the measurements at each row of the inputs `x` (row, input), over all groups."""
        hashes = _hash_rows(x)
        start, stop = self.hashes.searchsorted(hashes), self.hashes.searchsorted(hashes, "right")
        cumulative_counts = np.append(0, self.counts.cumsum())
        return cumulative_counts[stop] - cumulative_counts[start]


def _hash_rows(x: Floats) -> NDArray[np.int64]:
    rows = np.ascontiguousarray(x + 0.0, "<f8")  # the sum converts −0 to 0
    digests = b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<i8")
