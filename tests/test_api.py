"""The Python API, on data in each supported form."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import simulate_wave
from scipy import stats

from secondguess import fit, read_table, score
from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema, hash_observations
from secondguess.datasets.tables.schema import TableSchema
from secondguess.model.fitting import fit_model
from secondguess.model.intervals import add_prediction_columns

X, Y = simulate_wave(40, 3)
TABLE = pd.DataFrame({"x0": X.repeat(3), "y": Y.ravel()})
COLUMNS = {"inputs": ["x0"], "targets": ["y"]}
GRID = xr.DataArray(Y, {"x0": X}, ["x0", "repeat"])


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, method="gp", **COLUMNS)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ([TABLE.set_index("x0")], COLUMNS),
        ([[TABLE[:50], TABLE[50:]]], COLUMNS),
        ([TABLE.astype("Float64")], COLUMNS),
        ([TABLE.to_dict("list")], COLUMNS),
        ([TABLE.to_records()], COLUMNS),
        ([TABLE.to_xarray()], COLUMNS),
        ([GRID], COLUMNS),
        ([TABLE[["x0"]], TABLE["y"].set_axis(TABLE.index[::-1])], {}),
        ([X.repeat(3), Y.reshape(-1, 1)], {}),
        ([X[:, None], Y[..., None]], {}),
        ([X.repeat(3).tolist(), Y.ravel().tolist()], {}),
    ],
)
def test_read_table_and_fit_accept_every_data_form(model, data, options):
    assert hash_observations(read_table(*data, **options)) == model.record["data_sha256"]
    assert fit(*data, method="gp", **options).record["data_sha256"] == model.record["data_sha256"]


def test_read_table_applies_names_groups_and_categories():
    observations = read_table(X, Y[:, :2], inputs="t", targets=["a", "b"], group=np.arange(40) // 4)
    assert list(observations.indexes["target"]) == ["a", "b"]
    assert observations["group"].values.tolist() == (np.arange(40) // 4).tolist()
    categorical_table = TABLE.assign(x0=pd.Categorical([1, 2] * 60))
    assert get_schema(read_table(categorical_table, **COLUMNS)).inputs[0].categories == ("1", "2")


def test_read_table_does_not_mutate_its_argument():
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 3, -999))
    original = table.copy()
    assert read_table(table, **COLUMNS).sizes["measurement"] == 119
    pd.testing.assert_frame_equal(table, original)


@pytest.mark.parametrize(
    "where", [X, X[:, None], {"x0": X}, xr.Dataset(coords={"x0": X}), pd.DataFrame({" X0": X})]
)
def test_predict_accepts_every_input_form(model, where):
    xr.testing.assert_equal(model.predict(where), model.predict(read_table(TABLE, **COLUMNS)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: read_table(X, Y[1:]), "40 rows of inputs and 39 of targets"),
        (lambda model: read_table(Y, **COLUMNS), "an array has no column names"),
        (lambda model: model.predict(Y), r"a column for each of \['x0'\]"),
        (lambda model: score((X[:7], X[:7] ** 2), TABLE, **COLUMNS), "7 predictions for 120 rows"),
        (lambda model: score({"mean": X}, TABLE, **COLUMNS), "need `mean`, with"),
        (lambda model: score((X, X), TABLE, **COLUMNS), "'std' is negative"),
        (lambda model: score((Y, Y**2), TABLE, **COLUMNS), r"has the shape \(40, 3\)"),
        (lambda model: score((np.tile(X, 3), np.ones(120)), TABLE, **COLUMNS), "rows in order"),
    ],
)
def test_api_error_names_the_invalid_argument(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model)


def test_score_is_equal_for_every_prediction_form(model):
    observations = read_table(TABLE, **COLUMNS)
    by_condition, by_row = model.predict(observations), model.predict(TABLE)
    expected = score(by_condition, observations)
    for predictions in (
        by_row,
        {name: values.values for name, values in by_condition.items()},
        by_row.squeeze().to_dataframe(),
        add_prediction_columns(TABLE, by_row).sample(frac=1, random_state=0),
    ):
        xr.testing.assert_allclose(score(predictions, observations), expected)


@pytest.mark.parametrize("targets", [["y"], ["y", "z"]])
def test_score_reads_every_optional_variable_in_every_form(targets):
    table, options = TABLE.assign(z=-TABLE["y"]), COLUMNS | {"targets": targets}
    observations = read_table(table, **options)
    x = observations["x"].squeeze("input", drop=True)
    variables = {"mean": np.sin(2 * x), "aleatoric": 0.1, "epistemic": 0.01 * np.exp(x)}
    variables |= {"covariance": x, "variance": 0.1, "second_variance": 0.2, "second_shift": 0.01}
    variables |= {"shape_0_weight": 1, "shape_0_location": 0, "shape_0_scale": 0.6**0.5}
    variables |= {"shape_0_freedom": 5}
    ones = x * 0 + xr.DataArray(np.ones(len(targets)), [("target", targets)])
    labelled = xr.Dataset({name: ones * values for name, values in variables.items()})
    labelled = labelled.assign(fold=xr.where(x < -1.5, -1, 0), in_region=x > 1)
    expected = score(labelled, observations)
    for name in ("negative_share", "marginal_gap", "region_auroc"):
        assert (expected[name] > 0).all()

    by_row = labelled.isel(condition=observations["condition_of"].values)
    columns = {
        f"{target}_{name}": by_row[name].sel(target=target).values
        for target in targets
        for name in variables
    }
    columns |= {name: by_row[name].values for name in ("fold", "in_region")}
    for predictions in (
        by_row.assign_attrs(by_row=1),
        {name: values.values for name, values in labelled.items()},
        pd.DataFrame(columns).assign(x0=table["x0"]).sample(frac=1, random_state=0),
    ):
        xr.testing.assert_allclose(score(predictions, table, **options), expected)


def test_score_does_not_read_data_columns_as_prediction_variables():
    table = TABLE.rename(columns={"x0": "covariance"}).assign(fold="a", shape_factor=2)
    predictions = table.assign(mean=0, aleatoric=1, epistemic=1)
    scores = score(predictions, table, inputs=["covariance"], targets=["y"])
    assert scores["negative_share"].isnull()
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(Y**2)))


def test_score_matches_rows_after_failed_runs_are_dropped(model):
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index < 4))
    observations = read_table(table, **COLUMNS)
    expected = score(model.predict(observations), observations)
    xr.testing.assert_allclose(score(model.predict(table), table, **COLUMNS), expected)


@pytest.mark.parametrize("measurements", [[TABLE["x0"], TABLE["y"]], [Y.reshape(-1, 1)]])
def test_score_of_total_variance_omits_metrics_of_the_split(measurements):
    mean = np.sin(2 * X).repeat(3)
    scores = score((mean, np.full(120, 0.4)), *measurements).squeeze()
    assert scores["nll"] == pytest.approx(-stats.norm.logpdf(Y.ravel(), mean, 0.4).mean())
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((Y.ravel() - mean) ** 2)))
    assert scores[["pair_nll", "epistemic_ratio", "aleatoric_ratio"]].isnull().to_dataarray().all()


def test_read_table_and_score_do_not_import_torch():
    program = "from secondguess import read_table, score; import sys; exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_fit_signature_lists_every_table_option():
    parameters = inspect.signature(fit).parameters.values()
    keywords = {parameter.name for parameter in parameters if parameter.kind.name == "KEYWORD_ONLY"}
    assert keywords == set(TableSchema.model_fields)


@pytest.mark.parametrize("key", TableSchema.model_fields)
def test_fit_forwards_table_option(key):
    with pytest.raises(UserError, match="observations already"):
        fit(read_table(TABLE, **COLUMNS), "gp", **{key: "x0"})


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ([TABLE, "gp", 3], COLUMNS),
        ([TABLE, "gp"], COLUMNS | {"seed": 3}),
        ([X, Y[..., None], "gp", 3], {}),
        ([X], {"y": Y[..., None], "method": "gp", "seed": 3}),
    ],
)
def test_fit_accepts_method_and_seed_by_position_or_keyword(arguments, keywords):
    model = fit(*arguments, **keywords)
    assert (model.method, model.record["seed"]) == ("gp", 3)


def test_fit_rejects_two_methods():
    with pytest.raises(UserError, match="method='pair' is set too"):
        fit(TABLE, "gp", method="pair", **COLUMNS)


def test_fit_logs_the_warnings_that_fit_model_only_returns(caplog):
    observations = read_table(X, Y[:, 0])
    (warning,) = fit_model(observations, "gp", 0, {}).get_warnings()
    assert warning not in caplog.messages
    fit(observations, "gp")
    assert warning in caplog.messages
