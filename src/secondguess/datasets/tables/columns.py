"""Select columns by name, regardless of the spacing and letter case of their headers."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from secondguess.core.errors import UserError, build_unknown_name_error
from secondguess.datasets.tables.parsing import convert_to_text, has_number


def normalise_header(header: object) -> str:
    """Return `header` in lower case, with single spaces and without invisible characters."""
    text = unicodedata.normalize("NFKC", str(header)).casefold()
    words = "".join(char for char in text if unicodedata.category(char) != "Cf").split()
    return " ".join(words).removeprefix("# ")  # NumPy writes its header as a comment


def count_matching_headers(headers: Iterable[object], names: Iterable[str]) -> int:
    """Count the `names` that occur among `headers`, after normalising both."""
    normalised_headers = set(map(normalise_header, headers))
    return sum(normalise_header(name) in normalised_headers for name in names)


def find_column_indices(headers: Collection[object], names: Sequence[str]) -> dict[str, int]:
    """Return the index in `headers` of each of `names`.

    A header that equals one name exactly never matches another, so `t` and `T` can both be used.

    Raises:
        UserError: A name matches no header or several, or `headers` is a row of data.
    """
    header_texts = list(map(str, headers))
    if names and not count_matching_headers(header_texts, names) and _is_data_row(headers):
        raise UserError(
            f"has no header: its first row holds numbers ({', '.join(header_texts)[:60]}), and no "
            f"row names {', '.join(map(repr, names))}. Name all its columns in order, with "
            "`--column-names` or the key `column_names`"
        )
    exact_matches, loose_matches, name_set = defaultdict(list), defaultdict(list), set(names)
    for index, header in enumerate(header_texts):
        if header in name_set:
            exact_matches[header].append(index)
        else:
            loose_matches[normalise_header(header)].append(index)
    indices: dict[str, int] = {}
    for name in names:
        # A header is removed once it is matched, so that it cannot serve two names.
        matches = exact_matches.pop(name, None) or loose_matches.pop(normalise_header(name), [])
        if len(matches) > 1:
            raise UserError(f"two columns are named {name!r}; rename one")
        if not matches:
            raise build_unknown_name_error("column", name, filter(None, header_texts))
        indices[name] = matches[0]
    return indices


def select_columns(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns of `cells` that match `names`, renamed to exactly those names."""
    indices = find_column_indices(cells.columns, names)
    return cells.iloc[:, list(indices.values())].set_axis(list(indices), axis="columns")


def drop_columns(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns of `cells` that do not match `names`."""
    named_indices = set(find_column_indices(cells.columns, names).values())
    return cells.iloc[:, [index for index in range(cells.shape[1]) if index not in named_indices]]


def get_column(cells: pd.DataFrame, name: str) -> pd.Series:
    """Return the column of `cells` that matches `name`."""
    return select_columns(cells, [name])[name]


def concatenate_columns(parts: Sequence[pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    """Concatenate the columns `names` of all `parts`, as text where their types differ."""
    parts = [select_columns(part, names) for part in parts]
    for name in parts[0]:
        if len({part[name].dtype for part in parts}) > 1:
            parts = [part.assign(**{name: convert_to_text(part[name])}) for part in parts]
    return pd.concat(parts)


def concatenate_other_columns(parts: Sequence[pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    """Concatenate the columns that all `parts` have in common, except `names`."""
    parts = [drop_columns(part, names).rename(columns=normalise_header) for part in parts]
    parts = [part.loc[:, ~part.columns.duplicated()] for part in parts]
    return pd.concat(parts, join="inner", ignore_index=True)


def _is_data_row(headers: Iterable[object]) -> bool:
    """Return whether a header starts with a number. A DataFrame's integer labels do not count."""
    texts = (header for header in headers if isinstance(header, str))
    return has_number(word for text in texts for word in text.split()[:1])
