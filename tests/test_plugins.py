"""A user's own method: loading, validation, imports and settings."""

import shutil
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit, load
from secondguess.cli import main
from secondguess.core.errors import UserError
from secondguess.core.registry import METHODS
from secondguess.core.scaling import Scaling
from secondguess.methods._base import load_method
from secondguess.methods._prediction import Prediction
from secondguess.pipeline import fingerprint
from secondguess.study import scaffold

EXAMPLE = Path(__file__).parents[1] / "examples/plugin/neighbours.py"


@pytest.fixture
def plugin_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(EXAMPLE, "plugin.py"))


def test_load_executes_plugin_only_if_the_user_names_it(plugin_path):
    model = fit(make_observations(*simulate_wave()), "plugin.py")
    model.save("model")
    assert str(plugin_path.absolute()) not in Path("model/model.json").read_text()
    plugin_path.write_text(plugin_path.read_text() + "\nopen('executed', 'w').close()")
    with pytest.raises(UserError, match=r"fitted by the file 'plugin\.py'; if you trust it"):
        load("model")
    assert not Path("executed").exists()
    xr.testing.assert_identical(
        load("model", plugin_path).predict(make_inputs([1])), model.predict(make_inputs([1]))
    )
    assert Path("executed").exists()


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("def predict", "def infer", "is not a method: it does not define predict"),
        ("for p in problems", "for p in problems[1:]", "a dict for each problem"),
        ('"x": p.x', '"x": KDTree(p.x)', "returned a KDTree as 'x'"),
        ('"epistemic"', '"error"', "a dict that holds 'epistemic'"),
        ("noise + TINY", "noise[:, None]", r"'aleatoric' has the shape \(2, 1\), not \(2,\)"),
        ("noise + TINY", "-noise", "cannot be negative"),
    ],
)
def test_invalid_plugin_error_names_the_fault(plugin_path, original, replacement, message):
    plugin_path.write_text(plugin_path.read_text().replace(original, replacement))
    with pytest.raises(UserError, match=message):
        fit(make_observations(*simulate_wave()), "plugin.py").predict(make_inputs([0, 1]))


def test_package_fingerprint_covers_imports_but_not_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "user_package").mkdir()
    (tmp_path / "user_package/__init__.py").write_text("raise SystemExit")
    (tmp_path / "user_package/method.py").write_text("from .maths import size")

    def compute_package_fingerprint(source):
        (tmp_path / "user_package/maths.py").write_text(source)
        fingerprint._parse_module.cache_clear()
        return fingerprint.compute_fingerprint.__wrapped__("user_package.method")

    unedited, commented, edited = map(
        compute_package_fingerprint, ["size = 1", "size = 1  # one", "size = 2"]
    )
    assert unedited == commented != edited


CONSTANT_METHOD = """
import numpy as np
from secondguess.plugins import MethodSettings as Settings

def fit(problems, settings):
    return [{"unused": np.zeros(1)} for _ in problems]

def predict(weights, x, settings):
    return dict.fromkeys(["mean", "aleatoric", "epistemic"], np.ones(len(x)))
"""


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def compute_fingerprint(plugin):
    fingerprint._parse_module.cache_clear()
    return fingerprint.compute_fingerprint.__wrapped__(plugin)


@pytest.mark.parametrize(
    ("statement", "dependency"),
    [
        ("from helpers import VALUE", "plugins/helpers.py"),
        ("from .helpers import VALUE", "plugins/helpers.py"),
        ("from indirect import VALUE", "plugins/helpers.py"),
        ("from lab.values import VALUE", "plugins/lab/values.py"),
        ("from lab.relative import VALUE", "plugins/lab/__init__.py"),
        ("from helpers import VALUE", "pythonpath/helpers.py"),
    ],
)
@pytest.mark.parametrize(
    "template", ["{}\nget_value = lambda: VALUE", "def get_value():\n {}\n return VALUE"]
)
def test_load_module_applies_edit_of_imported_file(
    tmp_path, monkeypatch, template, statement, dependency
):
    files = {
        "plugins/method.py": CONSTANT_METHOD + template.format(statement),
        "plugins/indirect.py": "from helpers import VALUE",
        "plugins/lab/relative.py": "from . import VALUE",
        dependency: "VALUE = 1",
    }
    write_files(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "pythonpath")
    plugin = str(tmp_path / "plugins/method.py")
    original = compute_fingerprint(plugin)
    assert METHODS.load_module(plugin).get_value() == 1
    write_files(tmp_path, {dependency: "VALUE = 2"})
    assert METHODS.load_module(plugin).get_value() == 2
    assert compute_fingerprint(plugin) != original
    write_files(tmp_path, {dependency: "VALUE = 1  # a comment", "plugins/unused.py": "A = 1"})
    assert compute_fingerprint(plugin) == original


def test_plugins_import_sibling_files_and_shadow_no_library(tmp_path):
    source = (
        "import helpers, statistics, pytest\ndef get_name():\n import helpers\n return helpers.NAME"
    )
    for name in "ab":
        files = {"method.py": CONSTANT_METHOD + source, "helpers.py": f"NAME = {name!r}"}
        write_files(tmp_path / name, files | {"statistics.py": "", "pytest.py": ""})
    for name in "aba":
        module = METHODS.load_module(str(tmp_path / name / "method.py"))
        assert module.helpers.NAME == module.get_name() == name
        assert (module.statistics, module.pytest) == (statistics, pytest)


@pytest.fixture
def settings_plugin(tmp_path, monkeypatch):
    """A method file whose settings have the names of table options, and types that JSON lacks."""
    monkeypatch.chdir(tmp_path)
    settings = """
from pathlib import Path
from pydantic import PositiveInt

class Settings(Settings):
    order: PositiveInt = 1
    tolerance: float = 0.1
    table: Path = Path("default.csv")
    degrees: set[int] = {1}
    hook: object = None
"""
    Path("method.py").write_text(CONSTANT_METHOD + settings)
    return "method.py"


def test_fit_separates_setting_from_table_option_of_same_name(settings_plugin):
    table = pd.DataFrame({"x": [1, 1.01, 2, 2], "y": [1, 2, 3, 5], "run": range(4)})
    table_options = {"inputs": "x", "targets": "y"}
    assert fit(make_observations(*simulate_wave()), settings_plugin, order=3).settings.order == 3
    assert fit(table[["x"]], table["y"], settings_plugin, order=3).settings.order == 3
    model = fit(table, method=settings_plugin, order=3, tolerance={"x": 0.1}, **table_options)
    assert (model.settings.order, model.settings.tolerance) == (3, 0.1)
    assert len(model.condition_counts.counts) == 2
    assert fit(table, settings_plugin, order="run", **table_options).settings.order == 1
    with pytest.raises(UserError, match="order: Input should be greater than 0"):
        fit(table, settings_plugin, order=0, **table_options)


def test_save_round_trips_path_setting(settings_plugin):
    model = fit(
        make_observations(*simulate_wave()), settings_plugin, table=Path("a/b.csv"), degrees={2, 3}
    )
    model.save("model")
    assert load("model", settings_plugin).settings == model.settings


def test_compare_rebases_path_setting(settings_plugin):
    entries = scaffold.build_method_entries(
        [settings_plugin], {"table": "b.csv", "order": 2}, Path("out")
    )
    assert entries == {"method": {"method": "../method.py", "table": "../b.csv", "order": 2}}


def test_fit_command_rejects_unserializable_setting_before_training(settings_plugin):
    Path(settings_plugin).write_text(Path(settings_plugin).read_text().replace("= None", "= print"))
    with pytest.raises(SystemExit, match="settings cannot be saved as JSON"):
        main(f"fit absent.csv --inputs x --targets y --out m --method {settings_plugin}".split())


def test_fit_command_rejects_reserved_setting_name(settings_plugin):
    Path(settings_plugin).write_text(Path(settings_plugin).read_text() + "    seed: int = 0\n")
    command = (
        f"fit absent.csv --inputs x --targets y --out m --method {settings_plugin} --set seed=1"
    )
    with pytest.raises(SystemExit, match="--seed reserves this name"):
        main(command.split())


def test_fit_passes_none_to_setting_named_like_table_option(settings_plugin):
    plugin = Path(settings_plugin)
    plugin.write_text(plugin.read_text().replace("tolerance: float", "tolerance: float | None"))
    model = fit(make_observations(*simulate_wave()), settings_plugin, tolerance=None)
    assert model.settings.tolerance is None


def test_load_method_defaults_every_optional_name(settings_plugin):
    method = load_method(settings_plugin)
    hooks = [method.diagnose, method.error_covariance, method.mean_networks, method.joint_density]
    assert hooks == [None] * 4
    assert method.separates_variances
    assert not method.is_deterministic
    assert not method.is_robust


def test_method_passes_checkpoints_to_a_fit_that_declares_them(tmp_path):
    source = "def fit(problems, settings, checkpoints):\n    checkpoints.append(1)\n    return []"
    write_files(tmp_path, {"method.py": CONSTANT_METHOD + source})
    checkpoints = []
    method = load_method(str(tmp_path / "method.py"))
    method.fit([], method.settings_type(), checkpoints)
    assert checkpoints == [1]


def test_prediction_restores_the_units_of_each_kind_of_variable():
    names = ["shape_0_weight", "covariance", "epistemic", "aleatoric", "mean"]
    prediction = Prediction.from_variables(dict.fromkeys(names, np.ones(1)), 1, "plugin")
    scaling = Scaling(
        np.zeros(1),
        np.ones(1),
        y_centre=np.array([10.0]),
        y_scale=np.array([3.0]),
        x_log_scale=np.zeros(1),
    )
    variables = prediction.restore_units(scaling).to_variables()
    assert [variables[name].item() for name in names] == [1, 9, 9, 9, 13]
