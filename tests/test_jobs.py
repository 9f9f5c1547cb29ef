"""What planning derives for each job: its paths, its fingerprint and its resources."""

import subprocess
import sys

import pytest
import xarray as xr

import secondguess
from secondguess.core.files import get_resource_path
from secondguess.core.registry import METHODS
from secondguess.core.stores import write_store
from secondguess.pipeline import jobs, resources
from secondguess.pipeline.fingerprint import find_dependencies, find_imported_packages
from secondguess.study.config import DatasetEntry
from secondguess.study.loading import read_study

METHODS_WITHOUT_TORCH = {"bart", "catboost", "gp", "hetgpy", "ngboost", "sklearn"}
METHODS_WITH_WORKERS = {"crossfit", "hmc", *METHODS_WITHOUT_TORCH}
LIST_IMPORTED_MODULES = """
import sys, {module}
print(*(name for name, module in sys.modules.items() if not hasattr(module, "__path__")))
"""


def list_imported_modules(module):
    """Return the modules, except packages, that a new process imports for `module`."""
    command = [sys.executable, "-c", LIST_IMPORTED_MODULES.format(module=module)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_format_observations_path_shares_only_identical_data():
    altered = DatasetEntry(source="toy", conditions=50)
    default = read_study(get_resource_path("config/quick.yaml")).datasets["toy"]
    format_path = jobs.format_observations_path
    assert format_path("a", "toy", default) == format_path("b", "other", default)
    cases = [("a", "toy", default), ("a", "toy", altered), ("b", "toy", altered)]
    assert len({format_path(*case) for case in cases}) == 3


def test_scale_request_grows_with_data_and_attempts(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "get_observations_path", lambda wildcards: tmp_path / "a.zarr")
    request = resources.scale_request(1000, 100, resources.measure_dataset)
    assert request({}, 1) == 1000
    write_store(xr.Dataset({"x": (("a", "b"), [[0.0] * 4] * 500_000)}), tmp_path / "a.zarr")
    assert [request({}, attempt) for attempt in (1, 2, 3)] == [1200, 2400, 4800]


def test_find_dependencies_covers_every_module_of_a_package_method():
    module = METHODS.resolve_module("crossfit")
    imported = {name for name in list_imported_modules(module) if name.startswith("secondguess.")}
    assert len(imported) > 10
    assert imported <= find_dependencies(module)


def test_find_dependencies_follows_the_lazy_exports(write_file):
    plugin_path = write_file("from secondguess import read_table", "plugin.py")
    assert secondguess.read_table.__module__ in find_dependencies(str(plugin_path))


@pytest.mark.parametrize("method", METHODS.list_names())
def test_find_imported_packages_identifies_gpu_and_worker_methods(method):
    packages = find_imported_packages(METHODS.resolve_module(method))
    assert ("torch" in packages) == (method not in METHODS_WITHOUT_TORCH)
    assert ("joblib" in packages) == (method in METHODS_WITH_WORKERS)


def test_planning_imports_no_heavy_library():
    modules = "secondguess.pipeline.resources, secondguess.pipeline.failures"
    packages = {name.partition(".")[0] for name in list_imported_modules(modules)}
    assert "pydantic" in packages
    assert not packages & {"torch", "xarray", "pandas", "matplotlib"}
