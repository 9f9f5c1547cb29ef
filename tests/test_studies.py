"""Reading and validating study files."""

import pytest

from secondguess.core.errors import UserError
from secondguess.core.files import get_resource_path, slugify_name
from secondguess.study.loading import find_studies, read_study

STUDY = """
seeds: 2
datasets:
  toy:
    conditions: 50
    splits:
      cv: {folds: 2}
methods:
  pair:
  wide: {method: ensemble, hidden: [128]}
figures: [fits]
"""


@pytest.mark.parametrize(
    "path", sorted(get_resource_path("config").glob("*.yaml")), ids=lambda path: path.stem
)
def test_read_study_accepts_built_in_studies(path):
    assert read_study(path).title != path.stem


def test_read_study_expands_short_forms(write_file):
    study = read_study(write_file(STUDY, "mine.yaml"))
    assert (study.title, study.seeds) == ("mine", [0, 1])
    assert study.datasets["toy"].source == "toy"
    assert {name: (entry.method, entry.settings) for name, entry in study.methods.items()} == {
        "pair": ("pair", {}),
        "wide": ("ensemble", {"hidden": [128]}),
    }


@pytest.mark.parametrize(
    ("correct", "misspelt"),
    [
        ("seeds", "seed"),
        ("datasets", "data_sets"),
        ("toy", "toyy"),
        ("conditions", "condition"),
        ("splits", "split"),
        ("folds", "fold"),
        ("pair", "pairs"),
        ("method", "metod"),
        ("ensemble", "ensamble"),
        ("hidden", "hiden"),
        ("fits", "fit"),
    ],
)
def test_read_study_suggests_the_nearest_name(write_file, correct, misspelt):
    before, _, after = STUDY.rpartition(correct)
    with pytest.raises(UserError, match=rf"mine\.yaml: .*'{misspelt}'; did you mean '{correct}'\?"):
        read_study(write_file(before + misspelt + after, "mine.yaml"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STUDY.replace("wide:", "pair:"), "line 10: duplicate key 'pair'"),
        (STUDY.replace("[128]", "[0]"), "methods: wide: hidden: 0: Input should be greater than 0"),
        (STUDY.replace("seeds: 2", "seeds: [1, 1]"), "seeds: lists a value twice"),
        (STUDY.replace("[128]}", "[128]"), "not valid YAML"),
        (STUDY.replace("2\ndatasets", "!!python/name:os.system\ndatasets"), "not valid YAML"),
        ("datasets: {a: {files: [no.csv], inputs: [x], targets: [y]}}\nmethods: [pair]", "no.csv"),
        ("datasets: {a: {source: table}}\nmethods: [pair]", "needs `files`"),
        ("", "must contain the keys"),
    ],
)
def test_read_study_names_the_error(write_file, content, message):
    with pytest.raises(UserError, match=message):
        read_study(write_file(content, "mine.yaml"))


def test_read_study_rejects_files_for_a_public_source(write_file):
    content = f"datasets: {{a: {{source: barrel, files: [{write_file('n')}]}}}}\nmethods: [pair]"
    with pytest.raises(UserError, match="takes no `files`"):
        read_study(write_file(content, "mine.yaml"))


def test_find_studies_rejects_a_rule_name(write_file, tmp_path):
    (tmp_path / "config").mkdir()
    write_file(STUDY, "config/fit.yaml")
    with pytest.raises(UserError, match="rename it"):
        find_studies(tmp_path)


def test_slugify_name_returns_one_safe_path_component():
    names = ["a b", "a/b", "a-b", "..", "", "{a}", "$(a)", "é", "a" * 300, "a" * 301]
    slugs = [slugify_name(name) for name in names]
    assert len(set(slugs)) == len(names)
    assert all(slug.replace("-", "").isalnum() and len(slug) < 80 for slug in slugs)
