"""Forecast what more repeats, and more conditions, would do for each target of a data set."""

from pathlib import Path

import pandas as pd
import xarray as xr

from secondguess.core.observations import get_schema
from secondguess.core.outliers.suspects import drop_suspects, mark_suspects
from secondguess.core.preprocessing import build_problem
from secondguess.core.serialization import FORECAST_KEYS, serialize_fields
from secondguess.core.stores import open_store, write_store
from secondguess.gp.forecast import Forecast, forecast_error_reduction


def run_job(observations_path: Path, forecast_path: Path) -> None:
    """Store a forecast for each target of `observations_path`, ignoring suspected gross errors."""
    observations = open_store(observations_path).load()
    records = [serialize_fields(item, FORECAST_KEYS) for item in _forecast_targets(observations)]
    targets = observations.indexes["target"].astype(object)
    write_store(pd.DataFrame(records, targets).to_xarray(), forecast_path)


def _forecast_targets(observations: xr.Dataset) -> list[Forecast]:
    targets = observations.indexes["target"]
    if get_schema(observations).input_shape:  # a Gaussian process says nothing about array inputs
        return [Forecast()] * len(targets)
    screened = drop_suspects(mark_suspects(observations))
    problems = (build_problem(screened, target, seed=0)[0] for target in targets)
    return list(map(forecast_error_reduction, problems))
