"""Rendering a study's figures to images: PNG and PDF files, and copies embedded in the page."""

import base64
import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from secondguess.core.errors import add_error_context
from secondguess.core.files import slugify_name
from secondguess.core.progress import track_progress
from secondguess.report.figures._base import CaptionedFigure, FigureSpec, load_figure
from secondguess.report.plotting import apply_theme
from secondguess.report.results import Results

DPI = 200
MAX_EMBEDDED_CHARACTERS = 11_000_000
"""With its tables, the page then stays below 15 MB, which is small enough to send."""
MAX_COMPRESSED_SIZE = (1600, 16_383)  # pixels; the height is the limit of the WebP format


@dataclass(frozen=True)
class RenderedFigure:
    """A saved figure, with all that the page needs to show it."""

    title: str
    caption: str
    dataset: str | None
    """The name of the data set that it shows, or None for a figure of the whole study."""
    in_experiment_section: bool
    file_name: str
    png: bytes
    width_inches: float
    opens_page: bool = False


class _Task(NamedTuple):
    """A kind of figure, and the data sets to draw it for; None for all."""

    name: str
    datasets: list[str] | None


_RESULTS: ContextVar[Results] = ContextVar("results")  # set only in worker processes


@contextmanager
def start_rendering(
    datasets_by_figure: Mapping[str, list[str] | None],
    results: Results,
    output_directory: Path,
    worker_count: int = 1,
) -> Iterator[Iterator[RenderedFigure]]:
    """Start to draw a study's figures and to save each as PNG and PDF, so that other work overlaps.

    Args:
        datasets_by_figure: For each figure name, the data sets to draw, or None for all.
        results: The study's results.
        output_directory: The directory to create for the files.
        worker_count: The number of processes. Only Linux uses more than 1, because they are forked:
            importing the libraries again would take longer than drawing.

    Yields:
        An iterator that waits for the saved figures, in the order of `datasets_by_figure`.
    """
    output_directory.mkdir()
    tasks = list(_list_tasks(datasets_by_figure, results))
    worker_count = min(worker_count, len(tasks)) if sys.platform == "linux" else 1
    with ExitStack() as stack:
        by_task: Iterator[list[RenderedFigure]]
        if worker_count > 1:
            pool = ProcessPoolExecutor(worker_count, get_context("fork"), _RESULTS.set, (results,))
            stack.callback(pool.shutdown, cancel_futures=True)
            by_task = pool.map(_render_in_worker, tasks, repeat(output_directory))
        else:
            by_task = (_render_task(task, results, output_directory) for task in tasks)
        yield (figure for _ in track_progress("drawing", tasks) for figure in next(by_task))


def _list_tasks(
    datasets_by_figure: Mapping[str, list[str] | None], results: Results
) -> Iterator[_Task]:
    for name, datasets in datasets_by_figure.items():
        if load_figure(name).is_by_dataset:
            displayed = replace(results, dataset_filter=datasets).displayed_datasets
            yield from (_Task(name, [dataset.name]) for dataset in displayed)
        else:
            yield _Task(name, datasets)


def _render_in_worker(task: _Task, output_directory: Path) -> list[RenderedFigure]:
    return _render_task(task, _RESULTS.get(), output_directory)


def _render_task(task: _Task, results: Results, output_directory: Path) -> list[RenderedFigure]:
    with apply_theme(), add_error_context(f"figure {task.name}"):
        spec = load_figure(task.name)
        figures = spec.draw(replace(results, dataset_filter=task.datasets))
        return [_save_figure(spec, figure, output_directory) for figure in figures]


def _save_figure(
    spec: FigureSpec, captioned_figure: CaptionedFigure, output_directory: Path
) -> RenderedFigure:
    figure, dataset = captioned_figure.figure, captioned_figure.dataset
    scope = [slugify_name(name) for name in (dataset, captioned_figure.subset) if name is not None]
    png_path = output_directory / ".".join([spec.name, *scope, "png"])
    _freeze_layout(figure)
    figure.savefig(png_path, dpi=DPI)
    figure.savefig(png_path.with_suffix(".pdf"), dpi=DPI, metadata={"CreationDate": None})
    return RenderedFigure(
        title=figure.get_suptitle(),
        caption=captioned_figure.caption,
        dataset=dataset,
        in_experiment_section=spec.in_experiment_section,
        file_name=png_path.name,
        png=png_path.read_bytes(),
        width_inches=figure.get_figwidth(),
        opens_page=spec.opens_page,
    )


def _freeze_layout(figure: Figure) -> None:
    """Solve the layout once. With any engine, even "none", `savefig` draws the figure twice."""
    figure.set_dpi(DPI)
    FigureCanvasAgg(figure)  # its renderer measures the text, and caches the sizes for the PNG
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


def build_image_sources(rendered_figures: Sequence[RenderedFigure]) -> dict[str, str]:
    """Return the `src` attribute of each of `rendered_figures`, by file name.

    Figures are embedded as data URLs. If the PNGs exceed `MAX_EMBEDDED_CHARACTERS`, all are
    compressed to WebP, and those that still do not fit are linked to their files instead.
    """
    base64_length = 4 / 3 * sum(len(figure.png) for figure in rendered_figures)
    needs_compression = base64_length > MAX_EMBEDDED_CHARACTERS
    sources, character_count = {}, 0
    for figure in rendered_figures:
        sources[figure.file_name] = f"figures/{quote(figure.file_name)}"
        if character_count <= MAX_EMBEDDED_CHARACTERS:
            data_url = _encode_data_url(figure.png, compress=needs_compression)
            character_count += len(data_url)
            if character_count <= MAX_EMBEDDED_CHARACTERS:
                sources[figure.file_name] = data_url
    return sources


def _encode_data_url(png: bytes, *, compress: bool) -> str:
    image_format, data = ("webp", _compress_to_webp(png)) if compress else ("png", png)
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"


def _compress_to_webp(png: bytes) -> bytes:
    image, buffer = Image.open(io.BytesIO(png)).convert("RGB"), io.BytesIO()
    image.thumbnail(MAX_COMPRESSED_SIZE)
    image.save(buffer, "WEBP", quality=80, method=2)
    return buffer.getvalue()
