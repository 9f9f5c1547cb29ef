"""Download of a manifest's file from its URL or a mirror directory, with checksum verification."""

import hashlib
import logging
import os
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import tenacity

from secondguess.core.errors import UserError
from secondguess.core.files import hash_path, write_atomically
from secondguess.datasets.manifest import ManifestEntry

log = logging.getLogger(__name__)

MIRROR_VARIABLE = "SECONDGUESS_MIRROR"
TIMEOUT_SECONDS = 30
MAX_ATTEMPTS = 5
MAX_RETRY_SECONDS = 300
BACKOFF = tenacity.wait_exponential()


def download_file(entry: ManifestEntry, path: Path) -> None:
    """Save the file of `entry` as `path`, which is written only if the checksum matches.

    If the environment variable `MIRROR_VARIABLE` names a directory, the file is copied from there.

    Raises:
        UserError: If the download fails after any retries, or the content has another SHA-256.
    """
    mirror_directory = os.environ.get(MIRROR_VARIABLE)
    url = Path(mirror_directory, entry.file).resolve().as_uri() if mirror_directory else entry.url
    with write_atomically(path) as temporary_path:
        try:
            content = _read_url(url)
        except (OSError, HTTPException) as error:
            cause = f"could not download {entry.file} from {url}: {_format_error(error)}"
            raise _build_download_error(cause, entry, path) from None
        _check_sha256(hashlib.sha256(content).hexdigest(), entry, origin=url, destination=path)
        temporary_path.write_bytes(content)


def verify_checksum(entry: ManifestEntry, path: Path) -> None:
    """Raise `UserError` unless the file at `path` has the SHA-256 that `entry` pins."""
    _check_sha256(hash_path(path), entry, origin=str(path), destination=path)


def _check_sha256(sha256: str, entry: ManifestEntry, origin: str, destination: Path) -> None:
    if sha256 != entry.sha256:
        cause = f"{origin} is not the expected {entry.file}: its SHA-256 is {sha256}"
        raise _build_download_error(cause, entry, destination)


def _build_download_error(cause: str, entry: ManifestEntry, destination: Path) -> UserError:
    return UserError(
        f"{cause}\nTo supply it manually, download {entry.url} (SHA-256 {entry.sha256}) and save "
        f"it as {destination}, or set {MIRROR_VARIABLE} to a directory that contains {entry.file}."
    )


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code == HTTPStatus.TOO_MANY_REQUESTS or error.code >= 500
    return isinstance(error, IncompleteRead | ConnectionResetError | TimeoutError)


def _get_retry_delay(state: tenacity.RetryCallState) -> float:
    """Return the seconds to wait: as a Retry-After count or date requests, or else the backoff."""
    error = state.outcome.exception() if state.outcome else None
    header = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    if header.isdecimal():
        return int(header)
    if date := parsedate_tz(header):
        return max(mktime_tz(date) - time.time(), 0)
    return BACKOFF(state)


def _log_retry(state: tenacity.RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    log.info("%s; retrying in %.0f s", _format_error(error), state.upcoming_sleep)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=_get_retry_delay,
    stop=tenacity.stop_after_attempt(MAX_ATTEMPTS) | tenacity.stop_before_delay(MAX_RETRY_SECONDS),
    before_sleep=_log_retry,
    reraise=True,
)
def _read_url(url: str) -> bytes:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return response.read()  # only a read without a size detects a truncated body
    except HTTPError as error:
        error.close()  # it holds the connection
        raise


def _format_error(error: BaseException | None) -> str:
    if isinstance(error, IncompleteRead):
        return f"the download was truncated after {len(error.partial):,} bytes"
    return str(error)
