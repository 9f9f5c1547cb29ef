"""The interface of a figure module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Self

from matplotlib.figure import Figure

from secondguess.core.registry import FIGURES, check_required_names
from secondguess.report.results import Results


@dataclass(frozen=True)
class CaptionedFigure:
    """A drawn figure. Its `dataset` and `subset` become part of its file name."""

    figure: Figure
    caption: str
    dataset: str | None = None
    """The name of the data set that it shows, or None for a figure of the whole study."""
    subset: str | None = None
    """The name of the target or of the split, if the data set has a figure for each."""


@dataclass(frozen=True)
class FigureSpec:
    """A kind of figure, as a module of this package defines it.

    Attributes:
        name: The module's name, by which study files select the figure.
        draw: The module's `draw_figures(results)`, which is required. It yields a figure for the
            study, or one for each data set or target, or none if the study has no data for it.
        in_experiment_section: The module's `IN_EXPERIMENT_SECTION`, false by default. If true and
            the study has experiments, the page shows the figure beside their tables.
        opens_page: The module's `OPENS_PAGE`, false by default. If true, the page opens with the
            figure, followed by a summary across data sets.
        is_by_dataset: The module's `BY_DATASET`, false by default. If true, each of its figures
            shows one data set, and data sets can be drawn in parallel.
    """

    name: str
    draw: Callable[[Results], Iterator[CaptionedFigure]]
    in_experiment_section: bool = False
    opens_page: bool = False
    is_by_dataset: bool = False

    @classmethod
    def from_module(cls, module: ModuleType) -> Self:
        """Return the figure that `module` defines.

        Raises:
            UserError: If `module` does not define `draw_figures`.
        """
        name = module.__name__.rpartition(".")[2]
        check_required_names(module, ["draw_figures"], name, "a figure")
        return cls(
            name,
            module.draw_figures,
            in_experiment_section=getattr(module, "IN_EXPERIMENT_SECTION", False),
            opens_page=getattr(module, "OPENS_PAGE", False),
            is_by_dataset=getattr(module, "BY_DATASET", False),
        )


def load_figure(name: str) -> FigureSpec:
    """Import and return the figure called `name`; raise `UserError` if there is none."""
    return FigureSpec.from_module(FIGURES.load_module(name))
