import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from secondguess.datasets.manifest import read_manifest

torch.set_num_threads(1)  # tests run in parallel instead
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mirror():
    """Return a directory of the public files, with the layout of `data/raw`."""
    for candidate in (os.environ.get("SECONDGUESS_MIRROR", "data/raw"), "../shared/data"):
        directory = (Path(__file__).parents[1] / candidate).resolve()
        if all((directory / file).is_file() for file in read_manifest()):
            return directory
    pytest.skip("needs the public data: set SECONDGUESS_MIRROR, or run `replicates` and `uci`")


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a temporary file, and returns its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
