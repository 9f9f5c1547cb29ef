"""The interface of figures. The studies in `workflow/` test what they draw."""

from types import ModuleType

import numpy as np
import pandas as pd
import pytest

from secondguess.core.errors import UserError
from secondguess.core.registry import FIGURES
from secondguess.report.figures import drift
from secondguess.report.figures._base import FigureSpec, load_figure


def test_load_figure_loads_every_built_in_module():
    names = FIGURES.list_names()
    assert [load_figure(name).name for name in names] == names


def test_load_figure_reads_optional_section_flag():
    assert load_figure("simplex").in_experiment_section
    assert not load_figure("fits").in_experiment_section


def test_figure_spec_from_module_requires_draw_figures():
    with pytest.raises(UserError, match=r"empty is not a figure: .* draw_figures"):
        FigureSpec.from_module(ModuleType("package.empty"))


@pytest.mark.parametrize("batch_count", [3, 5000])
def test_drift_figure_subsamples_points_for_any_batch_count(batch_count):
    table = pd.DataFrame({"batch": np.arange(10_000) % batch_count})
    assert drift.MAX_POINTS - 3 < len(drift._subsample_points(table)) <= drift.MAX_POINTS
