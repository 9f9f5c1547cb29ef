"""File-system helpers: packaged resources, safe file names, atomic writes and content hashes."""

import errno
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from secondguess.core.errors import UserError

WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def get_resource_path(name: str) -> Path:
    """Return the path of `name`, such as "config", in the installed package or in the clone."""
    package = Path(__file__).resolve().parents[1]
    bundle = package / "bundle"
    return (bundle if bundle.is_dir() else package.parents[1]) / name


@cache
def slugify_name(name: str) -> str:
    """Return a file name for any text: `name` if it is safe, otherwise a slug with a hash."""
    slug = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60]
    if slug and slug == name:
        return name
    return f"{slug or 'name'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. On success, the file or directory written there replaces `path`.

    Temporary files that a killed process left for the same `path` are then removed.
    """
    path = path.resolve()
    prefix = f".draft-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}-"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as temporary_directory:
            temporary_path = Path(temporary_directory, "new")
            yield temporary_path
            if temporary_path.is_dir() and path.is_dir():
                path.rename(Path(temporary_directory, "old"))
            temporary_path.replace(path)
    except OSError as error:
        if error.errno not in WRITE_ERRNOS:
            raise
        raise OSError(error.errno, f"cannot write: {os.strerror(error.errno)}", str(path)) from None
    for stale_directory in path.parent.glob(f"{prefix}*"):
        shutil.rmtree(stale_directory, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Raise `UserError` if `path` cannot be created, so that long work fails before it starts."""
    ancestor = next(parent for parent in path.resolve().parents if parent.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
        raise UserError(f"cannot write {path}: {ancestor} is not a writable directory")


def hash_path(path: Path) -> str:
    """Return the SHA-256 of the file `path`, or of a directory's file names and contents."""
    if path.is_dir():
        files = sorted(filter(Path.is_file, path.rglob("*")))
        listing = [(file.relative_to(path).as_posix(), hash_path(file)) for file in files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
