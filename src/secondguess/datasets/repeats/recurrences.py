"""Find the slices of a sequence that repeat an earlier slice."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.arrays import Indices

MIN_LENGTH = 5
MAX_RECURRENCE_COUNT = 500  # the longest are kept; coarse readings give many short ones by chance
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Recurrence(NamedTuple):
    """The elements from `start` to `stop`, which equal those `lag` positions earlier."""

    start: int
    stop: int
    lag: int

    @property
    def duplicate(self) -> slice:
        """The later occurrence."""
        return slice(self.start, self.stop)

    @property
    def original(self) -> slice:
        """The earlier occurrence."""
        return slice(self.start - self.lag, self.stop - self.lag)


def find_recurrences(keys: Indices) -> list[Recurrence]:
    """Return the maximal recurrences of `MIN_LENGTH` or more `keys`, with the first occurrence."""
    window_count = len(keys) - MIN_LENGTH + 1
    if window_count < 2:
        return []
    hashes = np.zeros(window_count, np.uint64)
    for offset in range(MIN_LENGTH):
        hashes = hashes * HASH_MULTIPLIER + keys[offset : offset + window_count].astype(np.uint64)
    windows = pd.factorize(hashes)[0]
    first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(windows), prepend=-1))
    lags = np.arange(window_count) - first_indices[windows]

    starts = np.flatnonzero(np.diff(lags, prepend=-1))
    lengths = np.diff(starts, append=window_count)[lags[starts] > 0]
    starts = starts[lags[starts] > 0][np.argsort(-lengths, kind="stable")[:MAX_RECURRENCE_COUNT]]
    return sorted({_extend_recurrence(keys, int(start), int(lags[start])) for start in starts})


def _extend_recurrence(keys: Indices, index: int, lag: int) -> Recurrence:
    """Extend the match at `index` and `lag` as far as possible in both directions."""
    count_before = _count_leading_matches(keys[:index][::-1], keys[: index - lag][::-1])
    count_after = _count_leading_matches(keys[index:], keys[index - lag :])
    return Recurrence(index - count_before, index + count_after, lag)


def _count_leading_matches(first: Indices, second: Indices) -> int:
    """Compare ever longer prefixes, so that a short match in a long sequence is cheap."""
    length, prefix_length = min(len(first), len(second)), 0
    while prefix_length < length:
        prefix_length = min(8 * prefix_length + 64, length)
        if (is_different := first[:prefix_length] != second[:prefix_length]).any():
            return int(is_different.argmax())
    return length
