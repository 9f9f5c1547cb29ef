"""Downloads from a loopback server and from a mirror directory."""

import hashlib
import re
import threading
import time
from email.utils import formatdate
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from secondguess.core.errors import UserError
from secondguess.datasets.downloads import MAX_ATTEMPTS, download_file
from secondguess.datasets.manifest import ManifestEntry, read_manifest
from secondguess.pipeline.stages import prepare
from secondguess.study.config import DatasetEntry

CONTENT = b"x,y\n1,2\n"


@pytest.fixture
def server_root(tmp_path):
    (tmp_path / "server_root/rig").mkdir(parents=True)
    (tmp_path / "server_root/rig/a.csv").write_bytes(CONTENT)
    return tmp_path / "server_root"


class FaultyHandler(SimpleHTTPRequestHandler):
    """Responds with each of the server's `faults` in turn, and then serves files."""

    def do_GET(self):
        if not self.server.faults:
            return super().do_GET()
        status, headers, body = self.server.faults.pop(0)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(body)


@pytest.fixture
def faults():
    """Return the queue of (status, headers, body) responses that precede the file."""
    return []


@pytest.fixture
def delays(monkeypatch):
    """Replace `time.sleep` by a mock, and return the list of the seconds that it is passed."""
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


@pytest.fixture
def entry(server_root, faults, monkeypatch):
    """Yield the manifest entry of a file on a loopback server."""
    monkeypatch.delenv("SECONDGUESS_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(FaultyHandler, directory=server_root)) as server:
        server.faults = faults
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/rig/a.csv"
        yield ManifestEntry("rig/a.csv", "MIT", hashlib.sha256(CONTENT).hexdigest(), url)
        server.shutdown()


def test_download_file_saves_content(entry, tmp_path):
    download_file(entry, tmp_path / "raw/a.csv")
    assert (tmp_path / "raw/a.csv").read_bytes() == CONTENT


def test_download_file_retries_transient_failures(entry, faults, delays, tmp_path):
    faults += [
        (429, {"Retry-After": "7"}, b""),
        (503, {"Retry-After": formatdate(time.time() + 60, usegmt=True)}, b""),
        (500, {"Retry-After": "soon"}, b""),
        (200, {"Content-Length": len(CONTENT)}, CONTENT[:3]),
    ]
    download_file(entry, tmp_path / "raw/a.csv")
    assert (tmp_path / "raw/a.csv").read_bytes() == CONTENT
    assert delays == [7, pytest.approx(60, abs=10), 4, 8]


@pytest.mark.parametrize(
    ("fault", "attempt_count", "message"),
    [
        ((429, {}, b""), MAX_ATTEMPTS, "HTTP Error 429"),
        ((429, {"Retry-After": "86400"}, b""), 1, "HTTP Error 429"),
        ((404, {}, b""), 1, "HTTP Error 404"),
        ((200, {"Content-Length": 8}, b"x,y"), MAX_ATTEMPTS, "truncated after 3 bytes"),
        ((200, {"Transfer-Encoding": "chunked"}, b"3\r\nx,y\r\n"), MAX_ATTEMPTS, "truncated"),
        ((200, {"Content-Length": 3}, b"x,y"), 1, "is not the expected"),
    ],
)
def test_download_file_reports_persistent_failure(
    entry, faults, delays, tmp_path, fault, attempt_count, message
):
    faults += [fault] * MAX_ATTEMPTS
    with pytest.raises(UserError, match=message):
        download_file(entry, tmp_path / "raw/a.csv")
    assert len(delays) + 1 == MAX_ATTEMPTS - len(faults) == attempt_count
    assert not any((tmp_path / "raw").iterdir())


def test_download_file_prefers_mirror_to_url(entry, server_root, tmp_path, monkeypatch):
    monkeypatch.setenv("SECONDGUESS_MIRROR", str(server_root.rename(tmp_path / "my #1 mirror")))
    download_file(entry, tmp_path / "raw/a.csv")
    assert (tmp_path / "raw/a.csv").read_bytes() == CONTENT


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("fault", ["absent", "altered"])
def test_download_error_gives_origin_and_manual_instructions(
    entry, server_root, tmp_path, monkeypatch, is_mirrored, fault
):
    if is_mirrored:
        monkeypatch.setenv("SECONDGUESS_MIRROR", str(server_root))
    (server_root / "rig/a.csv").unlink()
    if fault == "altered":
        (server_root / "rig/a.csv").write_text("x,y\n1,3\n")
    with pytest.raises(UserError) as error:
        download_file(entry, tmp_path / "raw/a.csv")
    cause, advice = str(error.value).splitlines()
    assert (server_root.as_uri() if is_mirrored else entry.url) in cause
    for detail in (entry.url, entry.sha256, str(tmp_path / "raw/a.csv"), "SECONDGUESS_MIRROR"):
        assert detail in advice
    assert not any((tmp_path / "raw").iterdir())


def test_prepare_verifies_manually_supplied_file(write_file, tmp_path):
    path = write_file(CONTENT, "crossed_barrel.csv")
    dataset = DatasetEntry(source="barrel")
    with pytest.raises(UserError, match="is not the expected barrel/"):
        prepare.run_job(tmp_path / "out", dataset=dataset, download_paths=[path])


def test_manifest_pins_every_url_to_a_commit():
    assert read_manifest()
    for entry in read_manifest().values():
        assert re.match(r"https://.*/[0-9a-f]{40}/", entry.url)
        assert re.fullmatch("[0-9a-f]{64}", entry.sha256)
