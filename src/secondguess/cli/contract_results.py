"""A pytest plugin that collects the results of the contract tests, and formats them as tables.

A test that records an `AccuracyResult` compares an estimate with a known value, and raises
`AccuracyError` if it misses. Any other error of any test is a failure of the interface.
"""

import textwrap
import traceback
from collections import Counter
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import pytest

from secondguess.core.progress import Progress

PASSED, FAILED, SKIPPED, MISSED = "passed", "FAILED", "skipped", "MISSED"
INTERFACE_FAILURE_STATUS, ACCURACY_MISS_STATUS = 1, 3  # 2 conventionally means a usage error
LINE_WIDTH, MAX_MESSAGE_LINES = 100, 5


class AccuracyError(AssertionError):
    """An estimate is outside its tolerance, although the interface works."""


class AccuracyResult(NamedTuple):
    """One estimate, beside its known value."""

    quantity: str
    actual: float
    expected: float
    tolerance: float

    @property
    def is_met(self) -> bool:
        return abs(self.actual - self.expected) <= self.tolerance

    @property
    def outcome(self) -> str:
        return PASSED if self.is_met else MISSED


class InterfaceResult(NamedTuple):
    outcome: str
    name: str
    message: str = ""


class ResultCollector:
    """The plugin. `source_file` is the checked file, whose lines failure messages name."""

    def __init__(self, source_file: Path | None) -> None:
        self.source_file = source_file and source_file.resolve()
        self.interface_results: list[InterfaceResult] = []
        self.accuracy_results: list[AccuracyResult] = []

    @property
    def exit_status(self) -> int:
        if any(result.outcome == FAILED for result in self.interface_results):
            return INTERFACE_FAILURE_STATUS
        is_accurate = all(result.is_met for result in self.accuracy_results)
        return 0 if is_accurate else ACCURACY_MISS_STATUS

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._progress = Progress("checking", len(session.items))

    def pytest_runtest_logfinish(self) -> None:
        self._progress.advance(1)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Function, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if error is None and call.when != "call":
            return report
        estimates = [
            AccuracyResult._make(cast(tuple[object, ...], value))
            for key, value in item.user_properties
            if key == "accuracy"
        ]
        self.accuracy_results += estimates
        name = _format_test_name(item)
        if report.skipped:
            self.interface_results.append(InterfaceResult(SKIPPED, name, str(error)))
        elif error is not None and not isinstance(error, AccuracyError):
            self.interface_results.append(InterfaceResult(FAILED, name, self._format_error(error)))
        elif not estimates:
            self.interface_results.append(InterfaceResult(PASSED, name))
        return report

    def format_tables(self) -> str:
        """Return a table of the interface's results, one of the estimates, and their counts."""
        tables, totals = [], []
        if results := self.interface_results:
            tables.append(["Interface", *_format_interface_table(results)])
            totals.append(f"Interface: {_count_outcomes(results)}.")
        if estimates := self.accuracy_results:
            tables.append(["Accuracy", *_format_accuracy_table(estimates)])
            totals.append(f"Accuracy: {_count_outcomes(estimates)}.")
        return "\n\n".join([*map("\n".join, tables), " ".join(totals)])

    def _format_error(self, error: BaseException) -> str:
        """Return the message of `error`, and its line in the checked file, if any."""
        frames = traceback.extract_tb(error.__traceback__)
        text = f"{type(error).__name__}: {error}"
        if isinstance(error, AssertionError):  # pytest appends the values of all subexpressions
            text = str(error).partition("\nassert ")[0]
            text = f"does not hold: {frames[-1].line}" if text.startswith("assert ") else text
        locations = [
            f"{Path(frame.filename).name}, line {frame.lineno}: "
            for frame in frames
            if Path(frame.filename).resolve() == self.source_file
        ]
        return "".join([*locations[-1:], " ".join(text.split())])


def _count_outcomes(results: Sequence[InterfaceResult | AccuracyResult]) -> str:
    counts = Counter(result.outcome.lower() for result in results)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def _format_test_name(item: pytest.Function) -> str:
    """Return the test's name as words, with its parameters other than the checked plugin."""
    parameters: dict[str, Any] = item.callspec.params
    own_names = [name for name in parameters if name not in ("method", "load_observations")]
    suffix = f" ({', '.join(str(parameters[name]) for name in own_names)})" if own_names else ""
    return item.originalname.removeprefix("test_").replace("_", " ") + suffix


def _format_interface_table(results: Sequence[InterfaceResult]) -> list[str]:
    """Return the lines of the table. A message that repeats the previous one is abbreviated."""
    lines, previous_message, indent = [], "", " " * 13
    for outcome, name, message in results:
        lines.append(f"  {outcome:<7}  {name}")
        text = "as above" if message and message == previous_message else message
        lines += textwrap.wrap(
            text,
            LINE_WIDTH,
            initial_indent=indent,
            subsequent_indent=indent,
            max_lines=MAX_MESSAGE_LINES,
        )
        previous_message = message or previous_message
    return lines


def _format_accuracy_table(results: Sequence[AccuracyResult]) -> list[str]:
    width = max(len(result.quantity) for result in results)
    return [
        f"  {'':<7}  {'Quantity':<{width}}  {'Estimate':>9}  Expected",
        *(
            f"  {result.outcome:<7}  {result.quantity:<{width}}  "
            f"{result.actual:>9.3g}  {result.expected:.3g} ± {result.tolerance:.3g}"
            for result in results
        ),
    ]
