"""An interrupted fit resumes from its checkpoints, and gives exactly the uninterrupted result."""

import itertools
from contextlib import suppress

import numpy as np
import pytest
import torch
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave

from secondguess.core.checkpoints import NO_CHECKPOINTS, enable_checkpoints
from secondguess.core.errors import exit_on_user_error
from secondguess.core.stores import write_store
from secondguess.datasets.splits import Split
from secondguess.model.fitting import fit_model
from secondguess.nn.optimiser import Optimiser
from secondguess.pipeline.stages import fit as fit_stage

SETTINGS = {"epochs": 40, "members": 1, "dropout": 0.1}
STATE = {"value": np.array(1.0)}


@pytest.fixture(autouse=True)
def save_without_delay(monkeypatch):
    monkeypatch.setenv("SECONDGUESS_CHECKPOINT_SECONDS", "0")


@pytest.fixture
def run_fit(tmp_path, monkeypatch):
    """Return a function that fits, and returns the predictions and the number of steps.

    With `interrupt_step`, the fit is interrupted at that step, and the predictions are None.
    """
    step = Optimiser.step

    def run_fit(method, interrupt_step=None, seed=0, fingerprint="code", **overrides):
        counter = itertools.count()

        def count_step(*arguments):
            if next(counter) == interrupt_step:
                raise KeyboardInterrupt
            step(*arguments)

        monkeypatch.setattr(Optimiser, "step", count_step)
        observations = make_observations(*simulate_wave(seed=seed))
        directory = tmp_path / "checkpoints"
        with suppress(KeyboardInterrupt), enable_checkpoints(directory, fingerprint) as store:
            model = fit_model(observations, method, 0, SETTINGS | overrides, checkpoints=store)
            return model.predict(make_inputs([-1, 0, 1])), next(counter)
        return None, interrupt_step

    return run_fit


@pytest.mark.parametrize("fraction", [0.3, 0.9])
@pytest.mark.parametrize("method", ["pair", "ensemble", "crossfit"])
def test_interrupted_fit_resumes_exactly(run_fit, tmp_path, method, fraction):
    expected, step_count = run_fit(method)
    run_fit(method, interrupt_step=int(fraction * step_count))
    actual, remaining_steps = run_fit(method)
    xr.testing.assert_identical(actual, expected)
    assert remaining_steps <= (1 - fraction) * step_count + 28
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("change", [{"seed": 1}, {"learning_rate": 0.02}, {"fingerprint": "new"}])
def test_fit_restarts_when_data_settings_or_code_change(run_fit, change):
    expected, step_count = run_fit("pair", **change)
    run_fit("pair", interrupt_step=step_count - 1)
    actual, remaining_steps = run_fit("pair", **change)
    xr.testing.assert_identical(actual, expected)
    assert remaining_steps == step_count


def test_fit_ignores_a_corrupt_checkpoint(run_fit, tmp_path):
    expected, step_count = run_fit("pair")
    run_fit("pair", interrupt_step=step_count - 1)
    (path,) = tmp_path.glob("checkpoints/*.npz")
    content = path.read_bytes()
    path.write_bytes(content[:5000] + b"\0" * 99 + content[5099:])
    xr.testing.assert_identical(run_fit("pair")[0], expected)


def test_checkpoints_are_identified_by_scope_and_not_by_call_order(tmp_path):
    with enable_checkpoints(tmp_path / "checkpoints", "code") as store:
        store.create_scope("a").create_checkpoint([]).save_if_due(STATE.copy, is_final=True)
        for other in (store, store.create_scope("b"), store.create_scope("b").create_scope("a")):
            assert other.create_checkpoint([]).load() is None
        assert store.create_scope("a").create_checkpoint([]).load() == STATE


def test_disabled_store_saves_nothing():
    checkpoint = NO_CHECKPOINTS.create_scope("a").create_checkpoint([])
    checkpoint.save_if_due(pytest.fail, is_final=True)
    assert checkpoint.load() is None


def test_fit_stage_keeps_checkpoints_when_out_of_memory(tmp_path, monkeypatch):
    counter = itertools.count()
    monkeypatch.setattr(Optimiser, "step", lambda *_: next(counter) < 30 or torch.empty(2**50))
    data, predictions, models = (tmp_path / name for name in ("data", "predictions", "models"))
    write_store(make_observations(*simulate_wave()), data)
    with pytest.raises(SystemExit, match="error: out of memory"), exit_on_user_error():
        fit_stage.run_job(
            data,
            predictions,
            models,
            tmp_path / "training",
            split=Split(folds=2),
            method="pair",
            settings=SETTINGS,
            seeds=[0],
            code_fingerprint="code",
        )
    assert not predictions.exists()
    assert list(tmp_path.glob("checkpoints/*.npz"))
