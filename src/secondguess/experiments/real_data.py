"""The paper's two hold-out protocols, on real measurements."""

from typing import Any

from secondguess.experiments import _paper as paper
from secondguess.experiments._base import ExperimentResult, StudyArtifacts

DATASETS = ["turbine", "barrel"]
TITLE = "The same protocols on real measurements"
NOTE = "The paper has no such table."


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the equivalent of Table 2 and its claims, for `DATASETS` in `artifacts`."""
    claims = {}
    rows: list[dict[str, Any]] = []
    for dataset in DATASETS:
        scores = paper.evaluate_hold_outs(artifacts, dataset)
        claims[artifacts.get_label(dataset)] = list(paper.build_hold_out_claims(scores, "Table 2"))
        for split in scores.indexes["split"]:
            rows += paper.summarise_split(scores, split)
    return ExperimentResult(
        claims=claims, tables={"real_data": paper.build_hold_out_table(rows, TITLE, NOTE)}
    )
