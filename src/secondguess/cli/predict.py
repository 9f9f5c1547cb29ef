"""`secondguess predict`: append a model's predictions to the rows of a table."""

from pathlib import Path

from secondguess.cli.options import DEFAULT_FILE_OPTIONS, FileOptions, parse_numbers


def predict(
    model: Path,
    table: Path,
    /,
    *,
    input_sd: list[str] | None = None,
    out: Path | None = None,
    method: Path | None = None,
    backbone: str | None = None,
    file_options: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Write a table's rows again, with a model's predictions beside them.

    Each target T adds T_mean, T_aleatoric_var (the aleatoric variance, or measurement noise),
    T_epistemic_var (the epistemic variance, or model error), and T_lower and T_upper, the 90%
    interval for one new measurement. A model of batch offsets adds T_batch_var, the part of
    T_aleatoric_var that is the offset of a new batch. A model fitted with joint=true adds
    T_U_aleatoric_cov and T_U_epistemic_cov for each pair of targets T and U.

    Args:
        model: A directory that `fit` saved.
        table: A table that contains the model's inputs.
        input_sd: COL=SD, the standard deviation of an input's own error, in its units. It adds
            T_input_var, and widens the interval.
        out: The CSV file to write. By default, standard output.
        method: Your own FILE.py, if the model was fitted with one.
        backbone: FILE.py:name, if the model was fitted with a backbone.
    """
    from secondguess.cli import table_io
    from secondguess.datasets.tables.encoding import encode_inputs
    from secondguess.model.intervals import add_prediction_columns

    table_io.check_output_path(out, model, table, method)
    fitted_model, cells = table_io.read_model_and_table(
        model, table, method, file_options, backbone
    )
    x = encode_inputs(cells, fitted_model.schema.inputs)
    chunks = fitted_model.predict_in_chunks(x, parse_numbers(input_sd or [], "--input-sd"))
    table_io.write_rows(
        (add_prediction_columns(cells.iloc[rows], predictions) for rows, predictions in chunks), out
    )
