"""Tuning: the trials of a search space, their validation, and the choice among them."""

import errno
import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from factories import make_observations
from in_process import run_stages
from scipy import stats

import secondguess
from secondguess.cli.options import parse_settings
from secondguess.core.errors import UserError
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.splits import Split
from secondguess.pipeline.stages import fit, tune
from secondguess.pipeline.stages._selection import NO_TRIAL, select_trials
from secondguess.study.config import MethodEntry
from secondguess.study.loading import read_study
from secondguess.study.overrides import apply_overrides
from secondguess.study.search import sample_trials

# Degree 0 underfits, degree 3 raises, and degree 4 diverges.
POLYNOMIAL_METHOD = """
import numpy as np
from secondguess.plugins import MethodSettings

class Settings(MethodSettings):
    degree: int = 1

def fit(problems, settings):
    if settings.degree == 3:
        raise RuntimeError("no cubics")
    weights = []
    for problem in problems:
        x, y = problem.x[problem.y.condition, 0], problem.y.values
        coefficients = np.polyfit(x, y, settings.degree)
        variance = np.nan if settings.degree == 4 else np.var(y - np.polyval(coefficients, x))
        weights.append({"coefficients": coefficients, "variance": variance})
    return weights

def predict(weights, x, settings):
    half = np.full(len(x), weights["variance"].item() / 2)
    mean = np.polyval(weights["coefficients"], x[:, 0])
    return {"mean": mean, "aleatoric": half, "epistemic": half}
"""


def draw_trials(space, budget):
    return sample_trials(MethodEntry(method="pair", search=space).search, budget)


def test_grid_within_budget_is_complete():
    trials = draw_trials({"b": [1, 2, 3], "a": [[8], [8, 8]]}, 6)
    assert sorted((t["b"], len(t["a"])) for t in trials) == [
        (b, a) for b in (1, 2, 3) for a in (1, 2)
    ]


def test_grid_beyond_budget_is_sampled_without_replacement():
    space = {"a": list(range(5)), "b": list(range(5))}
    trials = draw_trials(space, 10)
    assert len({tuple(trial.values()) for trial in trials}) == len(trials) == 10
    assert trials == draw_trials(space, 24)[:10]
    assert len(draw_trials(space, 24)) == 24


@pytest.mark.parametrize(
    ("candidates", "distribution"),
    [
        ({"low": -1, "high": 3}, stats.uniform(-1, 4)),
        ({"low": 0.999, "high": 0.9999}, stats.uniform(0.999, 0.0009)),
        ({"low": "1e-4", "high": 1, "log": True}, stats.loguniform(1e-4, 1)),
    ],
)
def test_range_follows_its_distribution_and_extends_a_smaller_budget(candidates, distribution):
    trials = draw_trials({"a": candidates}, 100)
    assert stats.kstest([trial["a"] for trial in trials], distribution.cdf).pvalue > 0.01
    assert draw_trials({"a": candidates}, 7) == trials[:7]


@pytest.mark.parametrize("log", [False, True])
def test_integer_range_includes_its_bounds_once(log):
    trials = draw_trials({"a": {"low": 1, "high": 4, "integer": True, "log": log}}, 16)
    assert sorted(map(json.dumps, trials)) == [f'{{"a": {value}}}' for value in (1, 2, 3, 4)]


def test_dotted_key_overrides_one_item_of_a_copy():
    settings = {"parameters": {"a": 1, "b": 2}}
    assert apply_overrides(settings, {"parameters.a": 3}) == {"parameters": {"a": 3, "b": 2}}
    assert settings["parameters"]["a"] == 1


def test_documented_example_is_valid(write_file):
    page = (Path(__file__).parents[1] / "docs/tuning.md").read_text()
    study = read_study(write_file(page.split("```")[1].removeprefix("yaml"), "study.yaml"))
    assert len(sample_trials(study.methods["dropout"].search, study.tuning.trials)) == 16


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{search: {member: [1, 2]}}", "unknown key 'member'; did you mean 'members'"),
        ("{search: {members: 3}}", "search: members: expected a list of choices or"),
        ("{search: {members: []}}", "expected a list of choices"),
        ("{search: {members: [2, 2]}}", "lists a value twice"),
        ("{search: {members: [1, 2, 3, 4, 5, 0]}}", 'with {"members": 0}: members: .* greater'),
        ("{search: {members: {low: 1, high: 9}}}", "members: Input should be a valid integer"),
        ("{search: {dropout: {low: 0, high: 1}}}", "dropout: Input should be less than 1"),
        ("{search: {beta: {low: 1, high: 0}}}", "search: beta: `low` must be less than `high`"),
        ("{search: {beta: {low: 0, high: 1, log: true}}}", "`log` needs a positive `low`"),
        ("{search: {beta: {low: 0, hihg: 1}}}", "did you mean 'high'"),
        ("{search: {members: {low: 1, high: 2.5, integer: true}}}", "needs whole bounds"),
        ("{beta: 1, search: {beta: [0, 1]}}", "'beta' is both set and searched"),
        ("{search: {backbone: [a.py:f]}}", "'backbone' cannot be searched"),
        ("{search: {joint: [true, false]}}", "'joint' cannot be searched"),
        ("{search: {parameters: {alpha: [1, 2]}}}", "parameters: .* write `SETTING.alpha`"),
    ],
)
def test_invalid_search_is_rejected_at_planning(write_file, entry, message):
    text = f"datasets: [toy]\ntuning: {{trials: 2}}\nmethods: {{ensemble: {entry}}}"
    with pytest.raises(UserError, match=f"methods: ensemble: .*{message}"):
        read_study(write_file(text, "study.yaml"))


def test_exponents_are_numbers_in_settings_and_text_elsewhere(write_file):
    text = """
    title: 1e3
    datasets: {toy: {training: {recalibrate: 2e-1}}}
    methods: {sklearn: {parameters: {tol: 1E-4}, search: {parameters.alpha_1: [1e-3, 1.5e2]}}}
    """
    study = read_study(write_file(text, "study.yaml"))
    assert study.title == "1e3"
    assert study.get_settings("toy", "sklearn") == {"parameters": {"tol": 1e-4}, "recalibrate": 0.2}
    assert study.get_search_space("toy", "sklearn") == {"parameters.alpha_1": [0.001, 150]}
    assert parse_settings(["parameters={tol: 1e-4}"]) == {"parameters": {"tol": 1e-4}}


def test_training_key_of_a_dataset_fixes_a_searched_setting(write_file):
    keys = {
        "datasets": {"toy": {"training": {"beta": 0}}, "wave": None},
        "methods": {"pair": {"search": {"beta": [0.5, 1], "members": [1, 2]}}},
    }
    study = read_study(write_file(yaml.safe_dump(keys), "study.yaml"))
    assert list(study.get_search_space("toy", "pair")) == ["members"]
    assert list(study.get_search_space("wave", "pair")) == ["beta", "members"]


def test_select_trials_uses_first_finite_metric_and_skips_failures():
    nan, inf = np.nan, np.inf
    scores = {  # (trial, fold)
        "pair_nll": [[1, nan, nan, nan], [2, inf, nan, nan], [-inf, nan, nan, nan]],
        "nll": [[9, 3, nan, nan], [0, 2, nan, nan], [0, nan, nan, nan]],
        "interval_score_90": [[9, 1, 3, nan], [1, 9, 2, nan], [1, 1, 1, nan]],
    }
    dataset = xr.Dataset({name: (("trial", "fold"), values) for name, values in scores.items()})
    dataset = dataset.expand_dims(seed=[0], target=["y"])
    selection = select_trials([dataset.isel(trial=index) for index in range(3)], [{}] * 3)
    assert selection["chosen_trial"].values.tolist() == [[0, 1, 2, NO_TRIAL]]
    assert selection["selection_metric"].values.ravel()[:3].tolist() == list(scores)


def run_tuned_fit(directory, x, y, method, trials, **arguments):
    """Run `tune` for each trial and then `fit`, and return the stores that `fit` writes."""
    write_store(make_observations(x, y), observations_path := directory / "observations.zarr")
    arguments |= {"method": str(method), "seeds": [0], "code_fingerprint": ""}
    settings = arguments.pop("settings", {})
    trial_paths = [directory / f"{index}/scores.zarr" for index in range(len(trials))]
    for trial, path in zip(trials, trial_paths, strict=True):
        tune.run_job(
            observations_path, path, settings=settings | trial, inner_fold_count=2, **arguments
        )
    outputs = [directory / name for name in ("predictions.zarr", "models", "training.zarr")]
    fit.run_job(
        observations_path,
        *outputs,
        settings=settings,
        trials=trials,
        trial_paths=trial_paths,
        **arguments,
    )
    return open_store(outputs[0]).load(), open_store(outputs[2]).load()


@pytest.fixture
def parabola():
    x = np.linspace(-1, 1, 60)
    return x, np.random.default_rng(0).normal(x[:, None] ** 2, 0.05, (len(x), 2))


def test_altered_test_targets_change_no_score_choice_or_prediction(tmp_path, parabola):
    x, y = parabola
    options = {"split": Split(folds=2), "settings": {"epochs": 20, "members": 1, "hidden": [8]}}
    trials = [{"learning_rate": 0.001}, {"learning_rate": 0.03}]
    predictions, training = run_tuned_fit(tmp_path / "a", x, y, "ensemble", trials, **options)
    is_tested = predictions["fold"].values[0] == 0
    altered_y = np.where(is_tested[:, None], 5 - 100 * y, y)
    new_predictions, new_training = run_tuned_fit(
        tmp_path / "b", x, altered_y, "ensemble", trials, **options
    )

    names = ["trial_score", "chosen_trial"]
    xr.testing.assert_equal(training[names].sel(fold=0), new_training[names].sel(fold=0))
    means, new_means = predictions["mean"][0], new_predictions["mean"][0]
    np.testing.assert_allclose(means[is_tested], new_means[is_tested], atol=1e-5)
    # The other fold trains on the altered conditions.
    assert (training["trial_score"] != new_training["trial_score"]).sel(fold=1).all()


def test_fit_fails_with_the_reason_if_every_trial_does(tmp_path, parabola, write_file):
    method, trials = write_file(POLYNOMIAL_METHOD, "polynomial.py"), [{"degree": 3}, {"degree": 4}]
    predictions, _ = run_tuned_fit(tmp_path, *parabola, method, trials, split=Split(share=0.2))
    assert predictions.attrs["failed"].endswith("seed 0, fold 0; trial 0: RuntimeError: no cubics")


def test_full_disk_stops_a_trial_instead_of_excluding_it(tmp_path, parabola, monkeypatch):
    error = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr(tune, "train_models", Mock(side_effect=error))
    with pytest.raises(OSError, match="No space left"):
        run_tuned_fit(tmp_path, *parabola, "gp", [{}], split=Split(share=0.2))
    assert not (tmp_path / "0/scores.zarr").exists()


def test_study_tunes_a_plugin_despite_failed_trials(tmp_path, parabola):
    x, y = parabola
    pd.DataFrame({"x": x.repeat(2), "y": y.ravel()}).to_csv(tmp_path / "runs.csv", index=False)
    (plugin := tmp_path / "polynomial.py").write_text(POLYNOMIAL_METHOD)
    table_keys = {"files": ["runs.csv"], "inputs": ["x"], "targets": ["y"]}
    keys = {
        "seeds": 1,
        "datasets": {"runs": table_keys | {"splits": {"cv": {"folds": 2}}}},
        "methods": {"poly": {"method": plugin.name, "search": {"degree": [3, 4, 0, 2]}}},
        "figures": ["tuning"],
    }
    report_directory = run_stages(keys, tmp_path)

    models_directory = tmp_path / "results/mini/fits/runs/cv/poly/models"
    models = [secondguess.load(path, plugin) for path in models_directory.iterdir()]
    assert [model.settings.degree for model in models] == [2, 2]
    trials = pd.read_csv(report_directory / "tables/trials.csv").query("fold == 0")
    assert trials["inner_score"].notna().tolist() == [False, False, True, True]
    chosen = pd.read_csv(report_directory / "tables/chosen_settings.csv")
    assert chosen["settings"].tolist() == ['{"degree": 2}'] * 2
    page = (report_directory / "index.html").read_text()
    for text in (
        "degree: 2",
        "RuntimeError: no cubics",
        "no finite score in 2 of 2",
        "tuning trials",
    ):
        assert text in page
