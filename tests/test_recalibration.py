"""Post-hoc calibration of the two variances."""

from dataclasses import astuple

import numpy as np
import pytest
from factories import make_observations, simulate_wave

from secondguess import fit
from secondguess.core.errors import NotApplicableError
from secondguess.core.repeats import Repeats
from secondguess.model import fitting
from secondguess.model.model import Model
from secondguess.model.recalibration import Recalibration


@pytest.mark.parametrize("unit", [1e-6, 1e4])
@pytest.mark.parametrize("scales", [(0.25, 4, 0), (2, 0.5, 1)])
def test_recalibration_recovers_known_scales(unit, scales):
    rng = np.random.default_rng(0)
    aleatoric_scale, epistemic_scale, transfer_scale = scales
    aleatoric, epistemic = unit**2 * rng.lognormal(size=(2, 20_000))
    true_mean = rng.normal(0, np.sqrt(epistemic_scale * epistemic + transfer_scale * aleatoric))
    y = rng.normal(true_mean, np.sqrt(aleatoric_scale * aleatoric), (3, 20_000)).T
    repeats = Repeats(y.ravel(), np.arange(20_000).repeat(3))
    recalibration = Recalibration.fit(repeats, np.zeros(20_000), aleatoric, epistemic)
    assert astuple(recalibration) == pytest.approx((*scales, 0), rel=0.1, abs=0.03)


def test_fit_does_not_train_on_recalibration_groups(monkeypatch):
    groups = {}
    build_problem = fitting.build_problem

    def record_training_groups(*arguments):
        problem, scaling = build_problem(*arguments)
        groups["training"] = set(problem.group)
        return problem, scaling

    def record_held_out_groups(model, observations):
        groups["held_out"] = set(observations["group"].values)
        return model

    monkeypatch.setattr(fitting, "build_problem", record_training_groups)
    monkeypatch.setattr(Model, "recalibrated", record_held_out_groups)
    fit(make_observations(*simulate_wave(), group=np.arange(200) // 4), epochs=1, recalibrate=0.2)
    assert len(groups["held_out"]) == 10
    assert groups["training"] == set(range(50)) - groups["held_out"]


def test_recalibration_rejects_too_few_repeats():
    with pytest.raises(NotApplicableError, match="needs 10 held-out conditions with repeats"):
        fit(make_observations(*simulate_wave(repeats=1)), "ensemble", epochs=1, recalibrate=0.2)
