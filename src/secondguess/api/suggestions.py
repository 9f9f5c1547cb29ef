"""Where to measure next: rows of a table of candidates, each with the reason for its selection."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.errors import UserError
from secondguess.datasets.notices import log_warnings
from secondguess.datasets.tables.encoding import encode_inputs, read_inputs
from secondguess.methods._base import load_method
from secondguess.model.acquisition import Selection, select_candidates
from secondguess.model.intervals import add_columns
from secondguess.model.model import Model

log = logging.getLogger(__name__)

MAX_SUGGESTIONS = 1000
FORCED_REPEAT_REASON = (
    "too few measurements are repeats to separate aleatoric from epistemic variance"
)


def suggest(model: Model, candidates: Any, count: int = 10) -> pd.DataFrame:
    """Select the conditions whose measurement would most reduce the model's epistemic variance.

    Args:
        model: A trained model.
        candidates: The conditions that could be measured, including any that could be repeated, in
            any form that `Model.predict` accepts. Rows with equal inputs count once.
        count: The number of rows to select, from 1 to 1,000. If there are fewer distinct
            candidates, all are selected, with a warning.

    Returns:
        The selected rows in order of selection, with their index and three more columns.
        `suggestion` is `repeat` or `new condition`. `gain` is the fraction of the candidates'
        average epistemic variance that the row should remove, after the rows above it. `reason`
        explains the selection in words.

    Raises:
        ValueError: If `count` is out of range, or `candidates` has a missing or invalid input.
    """
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise UserError(f"the count must be from 1 to {MAX_SUGGESTIONS:,}, not {count}")
    load_method(model.method).require_variances("`suggest`")
    table, warnings = read_inputs(candidates, model.schema)
    log_warnings(warnings)
    x = encode_inputs(table, model.schema.inputs)
    distinct_rows = np.flatnonzero(~pd.DataFrame(x).duplicated())
    if len(distinct_rows) < count:
        count = len(distinct_rows)
        log.warning("the candidates hold only %d distinct conditions", count)

    selection = select_candidates(model, x[distinct_rows], count)
    columns = {
        "suggestion": np.where(selection.measurement_counts, "repeat", "new condition"),
        "gain": selection.gains,
        "reason": [_format_reason(selection, rank) for rank in range(count)],
    }
    return add_columns(table.iloc[distinct_rows[selection.indices]], columns)


def _format_reason(selection: Selection, rank: int) -> str:
    """Explain the row at `rank` by the target with the largest relative epistemic variance."""
    if rank < selection.forced_repeat_count:
        return FORCED_REPEAT_REASON
    prediction = selection.predictions.isel(condition=rank)
    variance_ratios = (prediction["epistemic"] / selection.mean_epistemic).fillna(1).values
    target_index = int(variance_ratios.argmax())
    epistemic_sd, aleatoric_sd = (
        prediction[name].values[target_index] ** 0.5 for name in ("epistemic", "aleatoric")
    )
    count = selection.measurement_counts[rank]
    history = {0: "never measured", 1: "measured once"}.get(count, f"measured {count} times")
    reason = (
        f"{history}; the epistemic standard deviation of "
        f"{prediction['target'].values[target_index]} here is {epistemic_sd:.2g}, "
        f"{variance_ratios[target_index] ** 0.5:.2g} times that of a typical candidate"
    )
    if not selection.has_enough_repeats:
        return reason
    noise = f"the measurement noise of ±{aleatoric_sd:.2g}"
    if epistemic_sd > aleatoric_sd:
        return f"{reason}, and above {noise}, so one measurement is informative"
    return f"{reason}; {noise} is larger, so it takes several measurements nearby"
