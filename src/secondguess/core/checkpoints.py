"""Checkpoints, from which an interrupted fit resumes.

Each is one file of arrays, named by a hash of everything that its contents depend on. A fit
receives a `CheckpointStore` as an argument; the default, `NO_CHECKPOINTS`, saves nothing.
"""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from secondguess.core.arrays import Weights
from secondguess.core.files import write_atomically
from secondguess.core.problem import Problem

log = logging.getLogger(__name__)

INTERVAL_VARIABLE = "SECONDGUESS_CHECKPOINT_SECONDS"
DEFAULT_INTERVAL_SECONDS = 30.0


@dataclass(frozen=True)
class CheckpointStore:
    """A directory of checkpoints, or a named scope within one."""

    directory: Path | None
    """None disables loading and saving."""
    scope: tuple[str, ...] = ()
    """The code fingerprint, followed by each name passed to `create_scope`."""
    interval_seconds: float = DEFAULT_INTERVAL_SECONDS
    start_time: float = field(default_factory=time.monotonic)

    def create_scope(self, name: str) -> Self:
        """Return a child store whose checkpoints are distinct from those under any other `name`.

        Keys cover data and settings but not functions, so a method that trains twice with
        different losses must pass a different scope to each call.
        """
        return replace(self, scope=(*self.scope, name))

    def create_checkpoint(self, problems: Sequence[Problem], *dependencies: object) -> "Checkpoint":
        """Return the checkpoint of one unit of work, which may already have been saved.

        Args:
            problems: The training data of the work.
            dependencies: Everything else that determines its result. Each is an array, or has a
                `repr` that identifies its value.
        """
        if self.directory is None:
            return Checkpoint(self, path=None)
        data = [part for p in problems for part in (p.x, p.y.values, p.y.count, p.group, p.seed)]
        sha256 = hashlib.sha256()
        for part in (self.scope, *data, *dependencies):
            sha256.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return Checkpoint(self, self.directory / f"{sha256.hexdigest()[:24]}.npz")


NO_CHECKPOINTS = CheckpointStore(directory=None)


@dataclass
class Checkpoint:
    """One entry of a `CheckpointStore`. Its `path` is None if the store is disabled."""

    store: CheckpointStore
    path: Path | None
    last_save_time: float = field(default_factory=time.monotonic)

    def load(self) -> Weights | None:
        """Return the saved arrays, or None if the file is missing or corrupt."""
        if self.path and self.path.is_file():
            with suppress(BadZipFile), self.path.open("rb") as stream:
                arrays = dict(np.load(stream, allow_pickle=False))
                log.info("resuming from a checkpoint")
                return arrays
        return None

    def save_if_due(self, get_state: Callable[[], Weights], *, is_final: bool) -> None:
        """Save the result of `get_state` if the store's interval has passed since the last save.

        For completed work (`is_final`), the interval counts from the creation of the store
        instead. So a short fit writes nothing, and a long one keeps every result.
        """
        if self.path is None:
            return
        interval_start = self.store.start_time if is_final else self.last_save_time
        if time.monotonic() - interval_start >= self.store.interval_seconds:
            with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **get_state())
            self.last_save_time = time.monotonic()


@contextmanager
def enable_checkpoints(directory: Path, code_fingerprint: str) -> Iterator[CheckpointStore]:
    """Yield a store in `directory`, and remove the directory if the block succeeds.

    Checkpoints that were saved under another `code_fingerprint` are ignored. The environment
    variable `SECONDGUESS_CHECKPOINT_SECONDS` sets the interval between saves.
    """
    interval_seconds = float(os.environ.get(INTERVAL_VARIABLE, DEFAULT_INTERVAL_SECONDS))
    yield CheckpointStore(directory, (code_fingerprint,), interval_seconds)
    shutil.rmtree(directory, ignore_errors=True)
