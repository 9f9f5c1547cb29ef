"""The published scores of the baselines on the UCI splits, for comparison with a study's."""

from typing import Any, NamedTuple

import pandas as pd

from secondguess.core.summaries import compute_mean_and_sd
from secondguess.report.results import Results

NLL_MARGIN = 0.1  # nats


class Scores(NamedTuple):
    rmse: float
    nll: float


# Dropout: Gal and Ghahramani 2016. Ensemble: Lakshminarayanan et al. 2017.
PUBLISHED_SCORES = {
    "concrete": {"dropout": Scores(5.23, 3.04), "ensemble": Scores(6.03, 3.06)},
    "energy": {"dropout": Scores(1.66, 1.99), "ensemble": Scores(2.09, 1.38)},
    "kin8nm": {"dropout": Scores(0.10, -0.95), "ensemble": Scores(0.09, -1.20)},
    "naval": {"dropout": Scores(0.01, -3.80), "ensemble": Scores(0.00, -5.63)},
    "power": {"dropout": Scores(4.02, 2.80), "ensemble": Scores(4.11, 2.79)},
    "protein": {"dropout": Scores(4.36, 2.89), "ensemble": Scores(4.71, 2.83)},
    "wine": {"dropout": Scores(0.62, 0.93), "ensemble": Scores(0.64, 0.94)},
    "yacht": {"dropout": Scores(1.11, 1.55), "ensemble": Scores(1.58, 1.18)},
}


def build_published_table(results: Results) -> pd.DataFrame:
    """Return one row for each baseline that `results` has on a published UCI split.

    `matched` is whether its mean NLL is at most `NLL_MARGIN` above the published one.
    """
    rows = []
    for case in results.cases:
        attrs = case.dataset.observations.attrs
        if attrs.get("source") != "uci":
            continue
        for method in case.dataset.methods:
            record = results.get_fit_record(case.dataset.name, case.split, method)
            published = PUBLISHED_SCORES[attrs["settings"]["name"]].get(record["method"])
            if published is None or "published" not in record["split"]:
                continue
            runs = case.get_runs(method)
            row: dict[str, Any] = {
                "dataset": case.dataset.label,
                "method": method,
                **compute_mean_and_sd("rmse", runs["rmse"].values),
                "published_rmse": published.rmse,
                **compute_mean_and_sd("nll", runs["nll"].values),
                "published_nll": published.nll,
            }
            rows.append(row | {"matched": row["nll"] <= published.nll + NLL_MARGIN})
    return pd.DataFrame(rows)
