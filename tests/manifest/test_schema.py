import json
import subprocess

import pytest
from jsonschema import Draft202012Validator
from support.manifests import HEAD
from support.tools import REPOSITORY


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("schemas/*.json")), ids=lambda p: p.name)
def test_the_schemas_are_valid_and_describe_every_key(path):
    def undescribed(part):
        if isinstance(part, dict):
            yield from (k for k, v in part.get("properties", {}).items() if "description" not in v)
            for child in part.values():
                yield from undescribed(child)

    schema = json.loads(path.read_text())
    Draft202012Validator.check_schema(schema)
    assert not list(undescribed(schema))


def test_check_jsonschema_takes_the_examples_and_refuses_a_typo(project):
    command = ["check-jsonschema", "--schemafile", REPOSITORY / "schemas/manifest.schema.json"]
    examples = [REPOSITORY / "sweep.yaml", *REPOSITORY.glob("examples/*/sweep.yaml")]
    assert subprocess.run([*command, *examples]).returncode == 0
    assert subprocess.run([*command, project.write("a.yaml", HEAD + "retrys: 1")]).returncode == 1
