"""Size limits on input, which readers check before they allocate memory."""

from secondguess.core.errors import UserError

LIMITS = {
    "rows": 10_000_000,
    "columns": 5_000,
    "cells": 100_000_000,
    "bytes": 2_000_000_000,
    "categories": 2_000,
    "samples": 100_000_000,
}


def check_limit(quantity: str, count: int) -> None:
    """Raise `UserError` if `count` exceeds `LIMITS[quantity]`. The caller names the input."""
    if count > LIMITS[quantity]:
        raise UserError(f"has {count:,} {quantity}, and the limit is {LIMITS[quantity]:,}")


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise `UserError` if a table of this shape has too many rows, columns or cells."""
    check_limit("rows", row_count)
    check_limit("columns", column_count)
    check_limit("cells", row_count * column_count)
