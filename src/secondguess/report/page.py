"""Render the report as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from secondguess.metrics.pooling import CALIBRATION_TOLERANCE
from secondguess.report.conclusions import DISPLAY_TERMS, format_case_note
from secondguess.report.headings import PROSE_COLUMNS, TEXT_COLUMNS
from secondguess.report.overview import build_overview, describe_case_groups
from secondguess.report.plotting import assign_method_styles
from secondguess.report.rendering import RenderedFigure, build_image_sources
from secondguess.report.results import Results
from secondguess.report.summary import build_summaries
from secondguess.report.tables import Table


def render_page(
    results: Results, tables: dict[str, Table], figures: Sequence[RenderedFigure]
) -> str:
    """Return the HTML of the report on `results`, with its `tables` and embedded `figures`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        results=results,
        tables=tables,
        opening_figures=[figure for figure in figures if figure.opens_page],
        figures=[figure for figure in figures if not figure.opens_page],
        overview=build_overview(results, tables),
        group_paragraphs=describe_case_groups(results),
        summaries={summary.dataset: summary for summary in build_summaries(results)},
        case_notes=[format_case_note(case) for case in results.cases],
        method_styles=assign_method_styles(results.methods),
        image_sources=build_image_sources(figures),
        CALIBRATED=DISPLAY_TERMS.calibrated,
        CALIBRATION_TOLERANCE=CALIBRATION_TOLERANCE,
        PROSE_COLUMNS=PROSE_COLUMNS,
        TEXT_COLUMNS=TEXT_COLUMNS,
    )
