"""Which workspace is meant. Needs neither the SDK nor the network."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packer._model import BackendError

_VARIABLES = {
    "subscription_id": ("AZUREML_ARM_SUBSCRIPTION", "AZURE_SUBSCRIPTION_ID"),
    "resource_group": ("AZUREML_ARM_RESOURCEGROUP", "AZURE_RESOURCE_GROUP", "AZURE_DEFAULTS_GROUP"),
    "workspace": (
        "AZUREML_ARM_WORKSPACE_NAME",
        "AZUREML_WORKSPACE_NAME",
        "AZURE_DEFAULTS_WORKSPACE",
    ),
}


class Address(NamedTuple):
    """The three names that identify a workspace."""

    subscription_id: str
    resource_group: str
    workspace: str

    def __str__(self) -> str:
        return f"'{self.workspace}' (resource group '{self.resource_group}')"


def find_address(settings: Mapping[str, Any], project: Path) -> Address:
    """Return the workspace's address.

    The manifest wins; then the environment, if it names a workspace; then config.json.
    """
    variables = {
        key: next(filter(None, map(os.environ.get, names)), None)
        for key, names in _VARIABLES.items()
    }
    config = next(_configs(project), {})
    sources = (
        (settings, variables, config) if variables["workspace"] else (settings, config, variables)
    )
    found = {key: next(filter(None, (s.get(key) for s in sources)), None) for key in _VARIABLES}
    if missing := [key for key, value in found.items() if not value]:
        raise BackendError(
            f"no AzureML workspace is named ({', '.join(missing)} unknown); download config.json "
            f"from the workspace's page in the Azure portal into {project}, or set "
            "subscription_id, resource_group and workspace in the azureml block"
        )
    return Address(*map(str, found.values()))


def _configs(project: Path) -> Iterator[dict[str, Any]]:
    """Yield the workspace files at and above the project and the working folder, nearest first."""
    for folder in (project, *project.parents, Path.cwd(), *Path.cwd().parents):
        for inner in (".azureml", "aml_config", "."):
            path = folder / inner / "config.json"
            try:
                data = json.loads(path.read_bytes())
            except OSError:
                continue
            except ValueError as error:
                if b"workspace_name" not in path.read_bytes():
                    continue  # Many projects have a config.json of their own.
                fix = "download it again from the Azure portal"
                raise BackendError(f"{path} is not valid JSON ({error}); {fix}") from None
            if isinstance(data, dict) and "workspace_name" in data:
                yield data | {"workspace": data["workspace_name"]}
            elif isinstance(data, dict) and len(parts := str(data.get("Scope")).split("/")) > 8:
                yield dict(zip(_VARIABLES, (parts[2], parts[4], parts[8]), strict=True))
