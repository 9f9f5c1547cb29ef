"""`secondguess check`: run the contract tests on a user's method or data source."""

import io
import os
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

from secondguess.core.errors import UserError
from secondguess.core.files import get_resource_path
from secondguess.core.registry import METHODS, SOURCES, is_plugin_path


def check(
    *,
    method: str | None = None,
    source: str | None = None,
    files: list[Path] | None = None,
    only: str | None = None,
) -> None:
    """Run the tests that every built-in method or data source passes on one of your own.

    The exit status is 0 if all pass, 1 if the interface fails, and 3 if only estimates are missed.

    Args:
        method: A FILE.py, or the name of an installed method.
        source: A FILE.py, or the name of an installed data source.
        files: The files that the source reads, if any.
        only: Run only the tests whose names match, with _ for spaces, as with pytest's -k.
    """
    from secondguess.datasets.base import load_source
    from secondguess.methods._base import load_method

    if (method is None) == (source is None):
        raise UserError("give either --method or --source")
    if find_spec("pytest") is None:
        raise UserError("the tests need pytest; install it with `pip install pytest`")
    # Load the plugin first, to report a missing name once instead of in every test.
    if method is not None:
        load_method(method)
        name, registry, test_file = method, METHODS, "test_every_method.py"
    else:
        load_source(str(source))
        name, registry, test_file = str(source), SOURCES, "test_every_source.py"

    is_file = is_plugin_path(name)
    os.environ["SECONDGUESS_CHECKED"] = registry.resolve_module(name) if is_file else name
    os.environ["SECONDGUESS_CHECKED_FILES"] = os.pathsep.join(map(str, files or []))
    sys.exit(_run_contract_tests(test_file, only or "", Path(name) if is_file else None))


def _run_contract_tests(test_file: str, only: str, source_file: Path | None) -> int:
    """Run the tests of `test_file` that match `only`, print the tables, and return the status."""
    import pytest

    from secondguess.cli.contract_results import ResultCollector

    tests_directory = get_resource_path("tests")
    contract_directory = tests_directory / "contract"
    sys.path.append(str(tests_directory))
    arguments = [str(contract_directory / test_file), "-k", only, "--tb=line"]
    # Ignore the pytest configuration of the surrounding project, and write no cache.
    arguments += ["-c", os.devnull, f"--rootdir={contract_directory}", "--noconftest"]
    arguments += ["-p", "no:cacheprovider"]
    os.environ |= {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    collector = ResultCollector(source_file)
    with redirect_stdout(io.StringIO()) as output:
        status = pytest.main(arguments, [collector])
    if status in (pytest.ExitCode.NO_TESTS_COLLECTED, pytest.ExitCode.USAGE_ERROR):
        raise UserError(f"--only {only!r} matches no test; use part of a name, with _ for spaces")
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise UserError(f"the tests did not finish:\n{output.getvalue()}")
    print(collector.format_tables())
    return collector.exit_status
