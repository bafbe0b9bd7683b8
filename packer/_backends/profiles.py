"""Finds a Snakemake profile, and the backend that it selects."""

import os
from pathlib import Path
from typing import Any

import yaml

from packer._assets import asset
from packer._backends.base import Backend, as_list
from packer._backends.registry import BACKENDS, DEFAULT_BACKEND, backend_named
from packer._model import InputError, suggest

_SETTINGS = "config.yaml"


def profile_folder(profile: str | Path) -> Path:
    """Return the folder that the user names, or else the package's own profile of that name."""
    if Path(profile, _SETTINGS).is_file():
        return Path(profile).absolute()
    name = str(profile).removeprefix("profiles/").rstrip("/")
    if name not in BACKENDS:
        raise InputError(f"there is no profile '{profile}'; {suggest(name, BACKENDS)}")
    return asset(f"profiles/{name}")


def backend_of_profile(profile: str | Path) -> Backend:
    """Return the backend that Snakemake's configuration names under that profile."""
    folder = profile_folder(profile)
    settings = _read(folder / _SETTINGS)
    config: dict[str, Any] = {}
    for name in as_list(settings.get("configfile", settings.get("configfiles"))):
        path = Path(os.path.expanduser(os.path.expandvars(name)))
        config |= _read(folder / path if (folder / path).exists() else path)
    given = settings.get("config")
    if isinstance(given, dict):
        config |= given
    else:
        config |= dict(pair.partition("=")[::2] for pair in as_list(given))
    return backend_named(str(config.get("backend", DEFAULT_BACKEND.name)))


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the profile's {path} ({error}); mend it") from None
    return content if isinstance(content, dict) else {}
