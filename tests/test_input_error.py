"""`input_sd` from Python and from the command line. `contract/` checks it for every method."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from secondguess import fit, read_table
from secondguess.cli import main

ROWS = pd.DataFrame({"rig": ["a", "b"], "speed": [3.0, 8.0], "angle": [0.0, 0.5]})


@pytest.fixture(scope="module")
def observations():
    """Measurements of lift = 2 log speed + 3 angle, plus 1 on rig b."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"rig": rng.choice(["a", "b"], 150), "speed": rng.uniform(1, 12, 150)})
    table = table.assign(angle=rng.uniform(-1, 1, 150)).loc[np.arange(150).repeat(2)]
    lift = 2 * np.log(table["speed"]) + 3 * table["angle"] + (table["rig"] == "b")
    table = table.assign(lift=lift + rng.normal(0, 0.05, 300))
    return read_table(table, inputs=list(ROWS), targets=["lift"], log=["speed"])


@pytest.fixture(scope="module")
def predict_arguments(observations, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uncertain")
    fit(observations, "gp").save(directory / "model")
    ROWS.to_csv(directory / "rows.csv", index=False)
    return [str(directory / name) for name in ("model", "rows.csv")]


@pytest.mark.parametrize(
    ("method", "settings"),
    [("gp", {}), ("pair", {"no_answer": "constant"}), ("pair", {"density": "mixture"})],
)
def test_predict_adds_input_variances_in_each_inputs_units(observations, method, settings):
    predictions = fit(observations, method, **settings).predict(
        ROWS, input_sd={"angle": 0.05, "speed": 0.3}
    )
    expected = (2 * 0.3 / ROWS["speed"]) ** 2 + (3 * 0.05) ** 2
    np.testing.assert_allclose(predictions["input_var"].squeeze(), expected, rtol=0.2)


def test_predict_command_adds_input_var_and_widens_interval(predict_arguments, tmp_path):
    main(["predict", *predict_arguments, "--out", str(tmp_path / "a.csv")])
    main(
        [
            "predict",
            *predict_arguments,
            "--input-sd",
            "angle=1e-1",
            "--out",
            str(tmp_path / "b.csv"),
        ]
    )
    exact, uncertain = (pd.read_csv(tmp_path / name) for name in ("a.csv", "b.csv"))
    assert list(uncertain) == [*exact, "lift_input_var"]
    pd.testing.assert_frame_equal(uncertain.iloc[:, :6], exact.iloc[:, :6])
    sd = uncertain.filter(like="_var").sum(axis="columns") ** 0.5
    expected = stats.norm(uncertain["lift_mean"], sd).interval(0.9)
    np.testing.assert_allclose(uncertain[["lift_lower", "lift_upper"]].T, expected)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sped=0.1", "did you mean 'speed'"),
        ("rig=1", "'rig' is categorical"),
        ("speed=-1", "must be 0 or more"),
        ("speed=nan", "must be 0 or more"),
        ("speed=0,1", "'0,1' is not a number"),
        ("speed", "takes KEY=VALUE"),
    ],
)
def test_predict_command_rejects_invalid_input_sd_before_writing(
    predict_arguments, assignment, message, capsys
):
    with pytest.raises(SystemExit, match=message):
        main(["predict", *predict_arguments, "--input-sd", assignment])
    assert not capsys.readouterr().out
