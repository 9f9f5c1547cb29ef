"""Generate reference.md and commands.md from the code: `python docs/write_reference.py`."""

import inspect
import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from secondguess.cli import COMMANDS, app
from secondguess.core.registry import METHODS, SOURCES
from secondguess.datasets.base import load_source
from secondguess.datasets.signals.harmonics import HarmonicsSettings
from secondguess.datasets.signals.instants import InstantsSettings
from secondguess.datasets.splits import Split
from secondguess.methods._base import load_method
from secondguess.metrics.definitions import METRICS
from secondguess.nn.settings import NetworkSettings
from secondguess.study.config import DatasetEntry, MethodEntry, Range, Study, Tuning

GENERATED_NOTE = "Generated from the code by `python docs/write_reference.py`."


def format_table(headings, rows):
    """Return a Markdown table, with each cell of `rows` on one line and its pipes escaped."""
    escaped_rows = [[" ".join(cell.replace("|", r"\|").split()) for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *escaped_rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_default(field):
    """Return the default of a pydantic `field` as JSON code, or "" if it is absent or empty."""
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    json_value = to_jsonable_python(value, exclude_none=True)
    return "" if json_value in (None, [], {}) else f"`{json.dumps(json_value)}`"


def format_keys(settings_type, base_type=None):
    """Return a table of the keys of `settings_type`, except those unchanged from `base_type`."""
    inherited = base_type.model_fields if base_type and issubclass(settings_type, base_type) else {}
    rows = [
        (f"`{key}`", format_default(field), field.description or inherited[key].description)
        for key, field in settings_type.model_fields.items()
        if key not in inherited or format_default(field) != format_default(inherited[key])
    ]
    return format_table(["Key", "Default", "Meaning"], rows) if rows else "No further keys."


def iter_source_sections():
    """Yield the heading, the summary and the keys of each built-in data source."""
    for name in SOURCES.list_names():
        source = load_source(name)
        yield from (f"### `{name}`", source.summary, format_keys(source.settings_type))


def iter_method_sections():
    """Yield the heading, the summary and the keys of each built-in method."""
    for name in METHODS.list_names():
        method = load_method(name)
        keys = format_keys(method.settings_type, NetworkSettings)
        yield from (f"### `{name}`", method.summary, keys)


def format_metric_definition(metric):
    """Return the docstring of the function `metric` as a noun phrase."""
    text = metric.__doc__.removeprefix("Return ")
    return text[0].upper() + text[1:]


def build_reference_page():
    """Return the Markdown of reference.md: every key of a study file, and every metric."""
    metrics = [
        (f"`{name}`", format_metric_definition(metric.function)) for name, metric in METRICS.items()
    ]
    sections = [
        "# Reference",
        GENERATED_NOTE,
        *("## Study", format_keys(Study)),
        *("## Split", format_keys(Split)),
        *("## Data sets", "Every data set takes these keys, and its source's."),
        format_keys(DatasetEntry),
        *iter_source_sections(),
        *("### `instants` of recordings", format_keys(InstantsSettings)),
        *("### `harmonics` of recordings", format_keys(HarmonicsSettings)),
        *("## Methods", format_keys(MethodEntry)),
        *("Network methods share these settings.", format_keys(NetworkSettings)),
        *iter_method_sections(),
        *("## Tuning", format_keys(Tuning), "A range in `search` has these keys."),
        format_keys(Range),
        *("## Metrics", "The symbols are defined in [Scores](scores.md)."),
        format_table(["Metric", "Definition"], metrics),
    ]
    return "\n\n".join(sections) + "\n"


def iter_argument_rows(command_name):
    """Yield the name, the default and the help text of each argument of a subcommand."""
    for argument in app[command_name].assemble_argument_collection(parse_docstring=True):
        if argument.show and not argument.children:
            default = argument.field_info.default
            default = " ".join(default) if isinstance(default, tuple) else default
            default_text = f"`{default}`" if type(default) in (int, str) else ""
            yield (
                f"`{argument.names[0].replace('_', '-')}`",
                "required" if argument.required else default_text,
                argument.parameter.help,
            )


def build_commands_page():
    """Return the Markdown of commands.md: every subcommand with its arguments."""
    sections = ["# Commands", GENERATED_NOTE]
    for command in COMMANDS:
        description = inspect.getdoc(command).partition("Args:")[0].strip()
        rows = iter_argument_rows(command.__name__)
        table = format_table(["Argument", "Default", "Meaning"], rows)
        sections += [f"## `secondguess {command.__name__}`", description, table]
    return "\n\n".join(sections) + "\n"


PAGE_BUILDERS = {
    Path(__file__).with_name("reference.md"): build_reference_page,
    Path(__file__).with_name("commands.md"): build_commands_page,
}

if __name__ == "__main__":
    for page_path, build_page in PAGE_BUILDERS.items():
        page_path.write_text(build_page(), encoding="utf-8")
