"""A table of methods by cases for each of a study's `metrics`, ready for a paper."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from secondguess.core.csv_output import write_csv
from secondguess.core.summaries import CONFIDENCE_LEVEL
from secondguess.core.variables import NATS, DataUnit
from secondguess.metrics.definitions import HIGHEST, LOWEST, METRICS
from secondguess.metrics.ranking import BEST, NOT_APPLICABLE, TIED
from secondguess.metrics.standings import FAILED, SKIPPED, UNDEFINED, compare_on_metric
from secondguess.metrics.terms import TERMS
from secondguess.report.formatting import MAX_POSITIONAL, compute_exponent
from secondguess.report.latex import escape_latex
from secondguess.report.latex_layout import Cell, Grid, format_floats, measure_text
from secondguess.report.results import Case, Results

NOT_RUN = "not run"
PLACEHOLDERS = {  # standing: (text of the cell, its explanation)
    FAILED: ("failed", "training or prediction failed for at least one seed"),
    SKIPPED: ("skipped", "the method does not accept these data"),
    NOT_APPLICABLE: ("n/a", "the method does not predict what the metric needs"),
    UNDEFINED: ("undef.", "the metric is undefined for these data and predictions"),
    NOT_RUN: ("–", "not run"),
}
MARKUP = {BEST: r"\mathbf{%s}", TIED: r"\underline{%s}"}
MAX_DIGIT_COUNT = 4
UNSCALED_EXPONENTS = range(-3, 5)  # other powers of ten move from the cells to the case's label
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
BOLD_FACTOR, SUBSCRIPT_FACTOR = 1.1, 0.8  # of the width of plain text


def write_metric_tables(names: Sequence[str], results: Results, output_directory: Path) -> None:
    """Write metric_NAME.csv and .tex for each of `names`, and the document metrics.tex of all."""
    for name in names:
        by_case = [compare_on_metric(case.metrics, name) for case in results.cases]
        write_csv(_concatenate_cases(by_case, results), output_directory / f"metric_{name}.csv")
        latex = format_metric_table(name, by_case, results)
        (output_directory / f"metric_{name}.tex").write_text(latex, encoding="utf-8")
    lines = [r"\documentclass{article}", r"\usepackage{booktabs}", r"\begin{document}"]
    lines += [rf"\input{{metric_{name}}}\clearpage" for name in names]
    if names:
        (output_directory / "metrics.tex").write_text("\n".join([*lines, "\\end{document}\n"]))


def format_metric_table(name: str, by_case: Sequence[pd.DataFrame], results: Results) -> str:
    """Return the floats of the metric `name`, given `compare_on_metric` for each case.

    A case's methods stay together: they are the columns only if all then fit across the page.
    """
    methods = [method for method in results.methods if any(method in t.index for t in by_case)]
    tables = [table.reindex(methods).fillna({"standing": NOT_RUN}) for table in by_case]
    seed_count = results.metrics.sizes["seed"]
    labels, cells = [], []
    for case, table in zip(results.cases, tables, strict=True):
        exponent, case_cells = _format_case(table, "sd" if seed_count > 1 else "standard_error")
        labels.append(_label_case(case, name, exponent, results.metrics.sizes["split"] > 1))
        cells.append(case_cells)
    grid = Grid("Data set", labels, [[method] for method in methods], cells)
    transposed = grid.transpose("Method")
    if grid.block_count > 1 or transposed.block_count == 1:
        grid = transposed
    long_name, units = METRICS[name].description
    notes = _format_notes(name, {s for table in tables for s in table["standing"]}, results)
    title = f"{long_name} (nats)" if units == NATS else long_name
    return format_floats(grid, title, notes, label=f"tab:{name}")


def _concatenate_cases(by_case: Sequence[pd.DataFrame], results: Results) -> pd.DataFrame:
    keys = [(case.dataset.label, case.target.label, case.split) for case in results.cases]
    return pd.concat(by_case, keys=keys, names=["dataset", "target", "split"]).reset_index()


def _label_case(case: Case, name: str, exponent: int, includes_split: bool) -> list[str]:
    """Return the data set, the target and split where they differ, and the unit of the cells."""
    parts = [case.dataset.label]
    if len(case.dataset.targets) > 1:
        parts.append(case.target.name)
    if includes_split:
        parts.append(case.split)
    factors = [f"10{str(exponent).translate(SUPERSCRIPTS)}"] if exponent else []
    units, unit = METRICS[name].description.units, case.target.unit
    if isinstance(units, DataUnit) and unit:
        squared = f"{unit}²" if unit.isalpha() else f"({unit})²"
        factors.append(unit if units.exponent == 1 else squared)
    return [*parts, f"[{' '.join(factors)}]"] if factors else parts


def _format_case(table: pd.DataFrame, spread_column: str) -> tuple[int, list[Cell]]:
    """Return the power of ten that the cells of one case's `table` omit, and the cells.

    All have the decimals that the best and the median method need: two digits of the uncertainty,
    or three of the value if that has none.
    """
    finite = table[np.isfinite(table["mean"])].sort_values("mean")
    references = pd.concat(
        [finite[finite["standing"] == BEST], finite.iloc[len(finite) // 2 :][:1]]
    )
    spreads = references[spread_column].replace(np.inf, np.nan).fillna(0)
    magnitudes = np.maximum(references["mean"].abs(), spreads)
    exponent = compute_exponent(magnitudes.max()) if magnitudes.any() else 0
    exponent = 0 if exponent in UNSCALED_EXPONENTS else exponent
    decimal_counts = [
        1 - compute_exponent(spread) if spread else 2 - compute_exponent(magnitude)
        for magnitude, spread in zip(magnitudes, spreads, strict=True)
        if magnitude
    ]
    decimal_count, scale = max(decimal_counts, default=2) + exponent, 10.0**exponent
    rows = table[["mean", spread_column, "standing"]].itertuples(index=False)
    return exponent, [
        _format_cell(mean / scale, spread / scale, standing, decimal_count)
        for mean, spread, standing in rows
    ]


def _format_cell(mean: float, spread: float, standing: str, decimal_count: int) -> Cell:
    if standing in PLACEHOLDERS:
        text, _ = PLACEHOLDERS[standing]
        return Cell(escape_latex(text), measure_text(text))
    has_spread = math.isfinite(mean) and math.isfinite(spread)
    magnitude = max(abs(mean), spread) if has_spread else abs(mean)
    if 0 < magnitude < math.inf:
        decimal_count = min(decimal_count, MAX_DIGIT_COUNT - 1 - compute_exponent(magnitude))
    value = _format_number(mean, decimal_count)
    latex, width = MARKUP.get(standing, "%s") % value.latex, BOLD_FACTOR * value.width
    if has_spread:
        subscript = _format_number(spread, decimal_count)
        latex = rf"{latex}{{}}_{{\pm{subscript.latex}}}"
        width += SUBSCRIPT_FACTOR * (measure_text("±") + subscript.width)
    return Cell(f"${latex}$", width)


def _format_number(value: float, decimal_count: int) -> Cell:
    """Return `value` for math mode."""
    if math.isinf(value):
        return Cell(r"\infty" if value > 0 else r"-\infty", measure_text("−∞"))
    if abs(value) < MAX_POSITIONAL:
        text = f"{value:z.{max(decimal_count, 0)}f}"
        return Cell(text, measure_text(text.replace("-", "−")))
    mantissa, exponent = f"{value:.1e}".split("e+")
    text = f"{mantissa}e{int(exponent)}"
    return Cell(text.replace("e", r"\mathrm{e}"), measure_text(text.replace("-", "−")))


def _format_notes(name: str, standings: set[str], results: Results) -> str:
    """Return the LaTeX that explains the table of the metric `name`, which has `standings`."""
    ideal, seed_count = METRICS[name].ideal, results.metrics.sizes["seed"]
    directions = {LOWEST: "Lower is better.", HIGHEST: "Higher is better.", None: ""}
    sentences = [directions.get(ideal, f"Nearer to {ideal} is better.")]
    if seed_count > 1:
        average = "Pooled ratio" if name == "epistemic_ratio" else "Mean"
        sentences.append(rf"{average} $\pm$ standard deviation over {seed_count} seeds.")
    elif name in TERMS:
        sentences.append(r"One seed, $\pm$ the standard error over held-out groups.")
    else:
        sentences.append("One seed, so there is no uncertainty and no test of ties.")
    if BEST in standings:
        sentences.append(r"\textbf{Bold}: the best.")
    if BEST in standings and (name in TERMS or seed_count > 1):
        samples = ["seeds"] * (seed_count > 1) + ["held-out groups"] * (name in TERMS)
        sentences.append(
            rf"\protect\underline{{Underlined}}: tied with it, in that a paired $t$-test over "
            rf"{' and '.join(samples)} cannot tell them apart "
            rf"($p \geq {1 - CONFIDENCE_LEVEL:.2f}$, uncorrected)."
        )
    sentences += [
        escape_latex(f"“{text}”: {explanation}.")
        for standing, (text, explanation) in PLACEHOLDERS.items()
        if standing in standings
    ]
    if results.data_origin == "simulated":
        sentences.append("All data are simulated.")
    return " ".join(filter(None, sentences))
