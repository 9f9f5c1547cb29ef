"""The declared tables equal what pandas reads, with the arguments in `declared_tables.json`."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from secondguess.core.errors import UserError
from secondguess.core.files import get_resource_path
from secondguess.core.observations import get_schema
from secondguess.core.registry import SOURCES
from secondguess.datasets.base import load_source
from secondguess.datasets.manifest import list_manifest_entries, read_manifest
from secondguess.datasets.splits import Split
from secondguess.datasets.tables.encoding import decode_inputs
from secondguess.pipeline.fingerprint import find_dependencies

REFERENCES = json.loads(Path(__file__).with_name("declared_tables.json").read_text())
STUDY = yaml.safe_load(get_resource_path("config/replicates.yaml").read_text())
CURVES = {"bactgrowth_plate": ["strain", "conc"], "dqn_seeds": ["delay", "sequence_length"]}
BATCHES = {
    "edwards_oats": ["year", "loc", "block"],
    "bactgrowth_plate": ["strain", "conc", "replicate"],
    "turning_roughness": ["Number", "diameter", "VB"],
    "lac_induction": ["date", "username"],
    "dqn_seeds": ["delay", "sequence_length", "dummy_seed"],
    "contrast_sensitivity": ["observer"],
}
DROPPED_ROWS = {
    "heady_fertilizer": "Left out 192 of 648 rows, which hold no measurement",
    "antibody_cr6261": "Left out 30 of 1917 rows, which hold no measurement",
    "contrast_sensitivity": "Left out 5226 of 7332 rows, which do not match `where`",
}


@cache
def load_observations(mirror, name, targets=()):
    source = load_source(name)
    settings = source.settings_type.parse({"targets": targets} if targets else {})
    return source.load([mirror / entry.file for entry in list_manifest_entries(name)], settings)


def read_reference(mirror, name, targets):
    """Return a row for each measurement of any of `targets`, in the file's order."""
    (entry,) = list_manifest_entries(name)
    reference = REFERENCES[name]
    arguments = reference["pandas_read_kwargs"]
    table = pd.read_csv(mirror / entry.file, **arguments)
    repeats = [
        table.assign(
            **{target: table[column] for target, column in zip(targets, columns, strict=True)}
        )
        for columns in zip(*map(reference["targets"].get, targets), strict=True)
    ]
    return pd.concat(repeats).sort_index(kind="stable").dropna(subset=targets, how="all")


def assert_same_partition(codes, table):
    expected = table.groupby(list(table), sort=False).ngroup()
    np.testing.assert_array_equal(pd.factorize(np.asarray(codes))[0], expected)


def test_catalogue_has_a_reference_for_every_table():
    assert SOURCES.load_catalogue().keys() == REFERENCES.keys() < STUDY["datasets"].keys()
    assert len(SOURCES.list_names()) == len(set(SOURCES.list_names()))


@pytest.mark.parametrize("name", REFERENCES)
def test_default_observations_equal_pandas(mirror, name):
    reference, observations = REFERENCES[name], load_observations(mirror, name)
    target, inputs = next(iter(reference["targets"])), reference["inputs"]
    expected = read_reference(mirror, name, [target])
    assert observations["y"].shape == (reference["rows"], 1)
    assert observations.sizes["condition"] == reference["conditions"]
    np.testing.assert_array_equal(observations["y"].sel(target=target), expected[target])

    condition_of = observations["condition_of"].values
    actual = decode_inputs(observations).iloc[condition_of]
    assert list(actual) == inputs
    for column in get_schema(observations).inputs:
        values = expected[column.name].astype(str if column.categories else float)
        assert actual[column.name].tolist() == values.tolist()
        assert not column.log

    group = CURVES.get(name) or ([reference["group"]] if reference["group"] else inputs)
    assert_same_partition(condition_of, expected[list(dict.fromkeys(inputs + group))])
    assert_same_partition(observations["group"].values[condition_of], expected[group])
    assert ("batch" in observations) == (name in BATCHES)
    if name in BATCHES:
        assert_same_partition(observations["batch"], expected[BATCHES[name]])


@pytest.mark.parametrize(
    "name", [name for name in REFERENCES if len(REFERENCES[name]["targets"]) > 1]
)
def test_other_targets_equal_pandas(mirror, name):
    targets = list(REFERENCES[name]["targets"])[::-1]
    observations = load_observations(mirror, name, tuple(targets))
    np.testing.assert_array_equal(observations["y"], read_reference(mirror, name, targets)[targets])


@pytest.mark.parametrize("name", REFERENCES)
def test_notices_are_only_offsets_and_documented_dropped_rows(mirror, name):
    attributes = load_observations(mirror, name).attrs
    notices = [
        notice for notice in attributes["notices"] if notice not in attributes.get("drift", [])
    ]
    expected = [DROPPED_ROWS[name]] if name in DROPPED_ROWS else []
    assert [notice.partition(": ")[0] for notice in notices] == expected


@pytest.mark.parametrize("name", REFERENCES)
def test_study_edge_holds_out_a_minority_of_conditions(mirror, name):
    if edge := STUDY["datasets"][name]["splits"].get("edge"):
        ((train, test),) = Split.parse(edge).split_observations(load_observations(mirror, name), 0)
        assert (train ^ test).all()
        assert 0.05 < test.mean() <= 0.25


def test_targets_setting_suggests_the_nearest_name():
    with pytest.raises(UserError, match="unknown target 'testw'; did you mean 'testwt'"):
        load_source("edwards_oats").settings_type.parse({"targets": ["testw"]})


def test_fingerprint_covers_declarations_and_reader():
    dependencies = find_dependencies(SOURCES.resolve_module("dqn_seeds"))
    assert {SOURCES.catalogue, "secondguess.datasets.tables.pipeline"} <= dependencies
    assert SOURCES.catalogue not in find_dependencies(SOURCES.resolve_module("toy"))


def test_manual_states_credits_and_licences_of_manifest():
    manual = (Path(__file__).parents[1] / "docs/data.md").read_text()
    assert all(entry.credit in manual for entry in read_manifest().values())
    assert all(list_manifest_entries(name)[0].licence in manual for name in REFERENCES)
