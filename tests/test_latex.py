"""The LaTeX tables, compiled with pdflatex and read back with pdftotext."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from simulated_results import make_study_results

from secondguess.report.latex import escape_latex, format_latex_table
from secondguess.report.latex_layout import measure_text, wrap_text
from secondguess.report.metric_tables import write_metric_tables

requires_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex with booktabs, and pdftotext",
)
SPECIAL_NAMES = [
    r"[a_b] \input{x} $<&%#~^|",
    "*µ-Δp (°C, m²s⁻¹) λΩ",
    "Škoda's crème Łódź ą þ",
    "风洞 тест 🙂\u200b\x00\n\n--",
    "W" * 60,
    "a_very_long_name_of_a_method_with_many_settings_and_more_words_than_fit",
]


def compile_latex(directory, body, options="10pt"):
    """Return the text of the document `body`, after asserting that all of it fits its pages."""
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}"
    (directory / "main.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "-no-shell-escape", "main"]
    process = subprocess.run(command, cwd=directory, capture_output=True)
    log = (directory / "main.log").read_text(errors="replace")
    assert process.returncode == 0, log[-2000:]
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)
    return subprocess.check_output(["pdftotext", "-layout", directory / "main.pdf", "-"], text=True)


def test_format_latex_table_escapes_markup():
    latex = format_latex_table(pd.DataFrame({"50%": [r"[a_b] \input{x} <&"]}))
    assert r"50\% \\" in latex
    assert r"{[}a\_b{]} \textbackslash{}input\{x\} \textless{}\& \\" in latex


@requires_latex
def test_escaped_text_compiles_in_every_script(tmp_path):
    code_points = [*range(0x530), *range(0x1E00, 0x2300), *range(0x3300, 0x3400), 0x4E2D, 0x1F642]
    lines = (escape_latex(f"x{chr(code_point)}x") for code_point in code_points)
    table = format_latex_table(pd.DataFrame({"Name": [r"\input{main} 5% α 中"]}))
    text = compile_latex(tmp_path, table + "\n\n" + "\n\n".join(lines))
    assert r"\input{main} 5% α [U+4E2D]" in text


@pytest.mark.parametrize("name", SPECIAL_NAMES, ids=range(len(SPECIAL_NAMES)))
def test_wrap_text_keeps_every_character_within_the_width(name):
    lines = wrap_text(name, 60)
    assert "".join("".join(lines).split()) == "".join(name.split())
    assert max(map(measure_text, lines)) <= 60


@requires_latex
@pytest.mark.parametrize(
    ("methods", "datasets", "options"),
    [
        ([f"method_{index}" for index in range(17)], [f"set {i}" for i in range(17)], "10pt"),
        (["pair", "gp"], [f"set {index}" for index in range(30)], "twocolumn"),
        (SPECIAL_NAMES, SPECIAL_NAMES, "12pt"),
    ],
    ids=["17 by 34", "transposed", "special names"],
)
def test_metric_table_fits_pages_and_keeps_every_value(methods, datasets, options, tmp_path):
    shape = len(datasets), 2, len(methods)
    scores = -1 - np.arange(np.prod(shape)).reshape(shape) / 100
    write_metric_tables(["pair_nll"], make_study_results(scores, datasets, methods), tmp_path)
    text = compile_latex(tmp_path, r"\input{metric_pair_nll}", options)
    printed = sorted(-float(number) for number in re.findall(r"−(\d+\.\d+)", text))
    np.testing.assert_allclose(printed, np.sort(scores.ravel()))
