"""The paper's drone noise experiment: Table 2 and Figure 6."""

import numpy as np

from secondguess.experiments import _paper as paper
from secondguess.experiments._base import ExperimentResult, StudyArtifacts

# split: (held-out region, values)
PUBLISHED_ROWS = {
    "edge": ("blades = 2", [(0.97, 0.00), (0.77, 0.02), -20, (2.358, 0.11), (5.634, 0.52), 139]),
    "between": ("blades = 3", [(0.97, 0.00), (0.89, 0.01), -8.9, (2.644, 0.11), (3.956, 0.49), 49]),
}
ANGLES = np.linspace(-60, 60, 121)  # degrees
NOTE = "The published rows are from the paper's measurements."


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return Table 2, its claims and Figure 6's profiles, from `rotor` in `artifacts`."""
    scores = paper.evaluate_hold_outs(artifacts, "rotor")
    claims = list(paper.build_hold_out_claims(scores, "Table 2"))
    rows = []
    for split, (region, values) in PUBLISHED_ROWS.items():
        rows.append(paper.build_published_row("anechoic room", region, values))
        rows += paper.summarise_split(scores, split)

    observations = artifacts.get_observations("rotor")
    points, measurements = paper.build_profile_line(
        observations, "angle", ANGLES, blades=3, rpm=5000
    )
    profiles = artifacts.predict_profiles("rotor", "between", paper.COMPARED_METHODS, points)
    printed_model = artifacts.load_trials("rotor", "between", "pair_printed")[0].model
    sample_count = printed_model.settings.model_dump()["samples"]
    profiles = profiles.merge(measurements).assign_attrs(measurements.attrs, samples=sample_count)
    return ExperimentResult(
        claims={artifacts.get_label("rotor"): claims},
        tables={"table_2": paper.build_hold_out_table(rows, "Table 2: rotor", NOTE)},
        figure_data={"profiles": profiles},
    )
