"""Warnings about a data set, which are stored with its observations.

Readers and sources never log a warning. They append it to the attribute `notices`, from which the
report repeats it. The outer layers (commands, Python functions and stages) call `log_notices`.
"""

import logging
from collections.abc import Iterable

import xarray as xr

log = logging.getLogger(__name__)

IS_LOGGED = "notices_are_logged"
"""A key of `Dataset.encoding`, which unlike an attribute is neither stored nor compared."""


def add_notices(observations: xr.Dataset, messages: Iterable[str]) -> xr.Dataset:
    """Return `observations` with `messages` appended to the attribute `notices`."""
    return observations.assign_attrs(notices=[*observations.attrs.get("notices", []), *messages])


def log_notices(observations: xr.Dataset) -> None:
    """Log the notices of `observations` and the results of its drift tests, unless already logged.

    A plugin source can return the result of `read_table`, which has logged them by then.
    """
    if observations.encoding.get(IS_LOGGED):
        return
    observations.encoding[IS_LOGGED] = True
    notices, drift_results = (observations.attrs.get(key, []) for key in ("notices", "drift"))
    log_warnings(notice for notice in notices if notice not in drift_results)
    for result in drift_results:
        log.log(logging.WARNING if result in notices else logging.INFO, "%s", result)


def log_warnings(messages: Iterable[str]) -> None:
    """Log each of `messages` as a warning."""
    for message in messages:
        log.warning("%s", message)
