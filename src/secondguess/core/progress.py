"""Progress as log lines, which unlike a progress bar stay legible in files and parallel jobs."""

import logging
import time
from collections.abc import Iterator, Sequence

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 5


class Progress:
    """A counter that logs how much of `task` is complete, out of `total` units of work."""

    def __init__(self, task: str, total: int) -> None:
        self.task, self.total, self.completed = task, total, 0
        self.start_time = self.last_log_time = time.monotonic()

    def advance(self, amount: int) -> None:
        """Count `amount` more units, and log at most once in `LOG_INTERVAL_SECONDS`."""
        self.completed += amount
        now = time.monotonic()
        if now - self.last_log_time >= LOG_INTERVAL_SECONDS and 0 < self.completed < self.total:
            self.last_log_time, fraction = now, self.completed / self.total
            remaining_seconds = (now - self.start_time) * (1 - fraction) / fraction
            log.info("%s: %.0f%%, about %.0f s left", self.task, 100 * fraction, remaining_seconds)


def track_progress[Item](task: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield `items`, logging the progress of `task`."""
    progress = Progress(task, len(items))
    for item in items:
        yield item
        progress.advance(1)
