import re
from pathlib import Path

import pandas as pd
import pytest
import write_reference
from factories import simulate_wave

from secondguess.study.loading import read_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def _user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = simulate_wave(40)
    runs = pd.DataFrame({"speed": [5, 5, 10, 10] * 20, "angle": x.repeat(2), "lift": y.ravel()})
    runs.to_csv("runs.csv", index=False)


@pytest.mark.parametrize("page", write_reference.PAGE_BUILDERS, ids=lambda page: page.name)
def test_generated_pages_are_current(page):
    assert page.read_text() == write_reference.PAGE_BUILDERS[page]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


@pytest.mark.usefixtures("_user_directory")
@pytest.mark.parametrize(("page", "source"), [("studies", "table"), ("recordings", "recordings")])
def test_example_studies_are_valid(page, source):
    Path("conditions.csv").touch()
    Path("mine.yaml").write_text(find_code_blocks(ROOT / f"docs/{page}.md", "yaml")[0])
    assert {entry.source for entry in read_study(Path("mine.yaml")).datasets.values()} == {source}
