"""Errors that a user can correct, which commands report without a traceback."""

import difflib
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

ERROR_PREFIX = "error: "
MAX_LISTED_NAMES = 20


class UserError(ValueError):
    """Invalid input. The message names the cause."""


class NotApplicableError(UserError):
    """A method cannot be used on these data. A study skips the run and shows the reason."""


def build_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> UserError:
    """Return the error for an unknown `name`, suggesting the closest of `valid_names`.

    `kind` is what the name refers to, such as "method".
    """
    by_lower_case = {valid_name.lower(): valid_name for valid_name in valid_names}
    if matches := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return UserError(f"unknown {kind} {name!r}; did you mean {by_lower_case[matches[0]]!r}?")
    options = [repr(option) for option in by_lower_case.values()]
    if len(options) > MAX_LISTED_NAMES:
        options[MAX_LISTED_NAMES:] = ["…"]
    return UserError(f"unknown {kind} {name!r}; choose from: {', '.join(options) or 'none'}")


def check_name(kind: str, name: object, valid_names: Collection[str]) -> None:
    """Raise `UserError` unless `name`, of a `kind` such as "method", is in `valid_names`."""
    if name not in valid_names:
        raise build_unknown_name_error(kind, name, valid_names)


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is a `MemoryError`, or torch's equivalent on a CPU or a GPU."""
    match = re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(match))


@contextmanager
def add_error_context(location: object) -> Iterator[None]:
    """Prefix `location`, such as a path, to any `UserError` that does not already start with it."""
    try:
        yield
    except UserError as error:
        message = str(error).removeprefix(f"{location}: ")
        raise type(error)(f"{location}: {message}") from None


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with a message and no traceback on a `UserError`, an `OSError` or lack of memory."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"{ERROR_PREFIX}{error}")
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"{ERROR_PREFIX}out of memory. {error}")
