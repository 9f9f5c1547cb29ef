"""`secondguess suggest`: select the rows of a table to measure next."""

from pathlib import Path

from secondguess.cli.options import DEFAULT_FILE_OPTIONS, FileOptions


def suggest(
    model: Path,
    table: Path,
    /,
    *,
    count: int = 10,
    out: Path | None = None,
    method: Path | None = None,
    backbone: str | None = None,
    file_options: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Select a diverse batch of rows to measure next, the most useful first.

    Three columns are added: suggestion (new condition or repeat), gain (the fraction of the
    epistemic variance that the row should remove, after those above it) and reason.

    Args:
        model: A directory that `fit` saved.
        table: The candidate conditions. Include those that you could repeat.
        count: The number of rows to select.
        out: The CSV file to write. By default, standard output.
        method: Your own FILE.py, if the model was fitted with one.
        backbone: FILE.py:name, if the model was fitted with a backbone.
    """
    from secondguess.api import suggestions
    from secondguess.cli import table_io

    table_io.check_output_path(out, model, table, method)
    fitted_model, candidates = table_io.read_model_and_table(
        model, table, method, file_options, backbone
    )
    table_io.write_rows([suggestions.suggest(fitted_model, candidates, count)], out)
