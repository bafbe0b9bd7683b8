"""``TrialStatus`` and its schema describe the same file."""

import dataclasses
import json
import typing

import jsonschema
import pytest
from support.tools import REPOSITORY

from packer._protocol.codec import from_json, to_json
from packer._protocol.status import Cause, State, TrialStatus, TrialUsage

SCHEMA = json.loads((REPOSITORY / "schemas/status.schema.json").read_text())


def names(kind):
    return {field.name for field in dataclasses.fields(kind)}


def test_the_schema_has_the_same_keys_states_and_causes():
    properties = SCHEMA["properties"]
    assert names(TrialStatus) == properties.keys()
    assert list(typing.get_args(State)) == properties["state"]["enum"]
    assert list(typing.get_args(Cause)) == properties["cause"]["enum"]
    assert [n for n in names(TrialUsage) if n not in properties["usage"]["description"]] == []


def test_a_status_of_which_little_is_known_still_fits_the_schema():
    jsonschema.validate(to_json(from_json(TrialStatus, {"state": "succeeded"})), SCHEMA)


@pytest.mark.parametrize(
    "data", [{}, {"state": "failed", "usage": 3}, {"state": "failed", "gpus": 3}]
)
def test_data_of_another_shape_is_no_status(data):
    assert from_json(TrialStatus, data) is None


def test_a_null_stands_for_the_default():
    assert from_json(TrialStatus, {"state": "succeeded", "gpus": None}).gpus == []
