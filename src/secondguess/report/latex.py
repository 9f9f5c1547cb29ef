r"""Text as LaTeX that pdfLaTeX typesets in its default fonts, without any package.

A character that those fonts lack becomes `\unicodechar{4E2D}{中}`, which prints its code point. A
document that has a font for it can define the command to print its second argument.
"""

import unicodedata
from functools import cache

import pandas as pd

FALLBACK_COMMAND = r"\unicodechar"
FALLBACK_DEFINITION = r"\providecommand{\unicodechar}[2]{[U+#1]}"

# pandas' `escape="latex"` leaves <, >, | and a row's leading [ or * to be read as markup.
_TEXT_SYMBOLS = {
    **{character: "\\" + character for character in "&%#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},
    "$": r"$\$$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "\N{NO-BREAK SPACE}": "~",
    **{character: character for character in "–—‘’“”…¡¿ßæÆœŒøØłŁı"},
}
_MATH_SYMBOLS = {
    **{"−": "-", "±": r"\pm", "×": r"\times", "÷": r"\div", "·": r"\cdot", "′": "'"},
    **{"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty"},
    **{"†": r"^\dagger", "°": r"^\circ", "√": r"\surd", "‖": r"\|", "∬": r"\int\!\!\int"},
    **{"→": r"\rightarrow", "←": r"\leftarrow", "∂": r"\partial", "∇": r"\nabla", "⁄": "/"},
    **{"λ": r"\lambda", "Λ": r"\Lambda", "ς": r"\varsigma", "ο": "o"},
    **{
        greek: rf"\mathrm{{{latin}}}"
        for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_SCRIPT_COMMANDS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` literally."""
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return escaped.replace("--", "-{}-").replace("--", "-{}-")  # a ligature, twice for odd runs


def define_fallback(latex: str) -> str:
    """Return `latex`, after the default definition of `FALLBACK_COMMAND` if it needs one."""
    return f"{FALLBACK_DEFINITION}\n{latex}" if FALLBACK_COMMAND in latex else latex


def format_latex_table(cells: pd.DataFrame) -> str:
    """Return a `tabular` for the package `booktabs`. Headings and `cells` are escaped as text."""
    if cells.columns.empty:
        return "% This table has no rows.\n"
    headings, *rows = ([*map(escape_latex, row)] for row in (cells.columns, *cells.to_numpy()))
    body = format_rows(headings, rows)
    return define_fallback(f"\\begin{{tabular}}{{{'l' * len(headings)}}}\n{body}\\end{{tabular}}\n")


def format_rows(headings: list[str], rows: list[list[str]]) -> str:
    """Return the body of a `tabular` with the rules of `booktabs`. The arguments are LaTeX."""
    header, *lines = (" & ".join(row) + r" \\" for row in (headings, *rows))
    return "\n".join([r"\toprule", header, r"\midrule", *lines, r"\bottomrule", ""])


@cache
def _escape_character(character: str) -> str:
    if character in _TEXT_SYMBOLS:
        return _TEXT_SYMBOLS[character]
    if character.isspace() or unicodedata.category(character) == "Cc":
        return " "
    if character.isascii():
        return character
    if character in _MATH_SYMBOLS:
        return f"${_MATH_SYMBOLS[character]}$"
    if "α" <= character <= "ω" or ("Α" <= character <= "Ω" and character.isalpha()):
        letter = unicodedata.name(character).rpartition(" ")[2]
        return f"$\\{letter.lower() if character.islower() else letter.capitalize()}$"
    printable = character if character.isprintable() else ""
    fallback = f"{FALLBACK_COMMAND}{{{ord(character):04X}}}{{{printable}}}"
    return _escape_composite(character) or fallback


def _escape_composite(character: str) -> str:
    """Return an accented letter, a script or a compatibility character such as µ; otherwise ""."""
    decomposed = unicodedata.normalize("NFKD", character)
    base, marks = decomposed[0], decomposed[1:]
    if marks and base.isascii() and base.isalpha() and all(mark in _ACCENTS for mark in marks):
        latex = {"i": r"\i", "j": r"\j"}.get(base, base)
        for mark in marks:
            latex = f"\\{_ACCENTS[mark]}{{{latex}}}"
        return latex
    if decomposed == character or any(map(unicodedata.combining, decomposed)):
        return ""
    latex = "".join(map(_escape_character, decomposed))
    command = _SCRIPT_COMMANDS.get(unicodedata.decomposition(character).partition(" ")[0])
    return f"{command}{{{latex}}}" if command else latex
